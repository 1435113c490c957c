# The Python package's extension. It uses the stable ABI, so one build serves Python 3.10 and later.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(WARNING "Python's headers were not found, so the Python client is left out")
  return()
endif()

add_library(kiln_python MODULE
  argument.c calls.c codec.c cuda.c dlpack.c handle.c includes.c launcher.c link.c lock.c module.c ptx.c
  ../../lib/files.c)
target_compile_definitions(kiln_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(kiln_python PRIVATE kiln kiln_ptx kiln_proto Python::Module ${CMAKE_DL_LIBS})
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so)
