foreach(part language library)
  kiln_test(cpu-${part} SOURCES test_${part}.c LIBS kiln_test_support kiln)
  set_source_files_properties(test_${part}.c PROPERTIES
    COMPILE_DEFINITIONS KILN_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
    OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${part}.cu)
endforeach()

foreach(part driver fft)
  kiln_test(cpu-${part} SOURCES test_${part}.c module.c
    LIBS kiln_test_support kiln_common kiln_cuda_headers)
  add_dependencies(test-cpu-${part} kiln-cpu kiln-compiler)
endforeach()
