# The target `cuda`, for programs that call the driver directly. NVIDIA's wheels have no stub of
# the driver to link against, so this makes one from the names in cuda.h. It is never loaded.
file(READ ${KILN_CUDA_INCLUDE}/cuda.h header)
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]+" names "${header}")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "(.+)" ".globl \\1\n.type \\1, @function\n\\1: ud2\n")
list(JOIN names "" definitions)
file(CONFIGURE OUTPUT stub.s CONTENT "${definitions}.section .note.GNU-stack\n" @ONLY)

set(stub ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so)
add_custom_command(OUTPUT ${stub} DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/stub.s
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -Wl,-soname,libcuda.so.1 stub.s -o ${stub})
add_custom_target(cuda-stub DEPENDS ${stub})
add_library(cuda INTERFACE)
add_dependencies(cuda cuda-stub)
target_link_libraries(cuda INTERFACE -L${CMAKE_CURRENT_BINARY_DIR} -lcuda)
