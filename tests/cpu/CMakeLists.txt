kiln_test(cpu-language SOURCES test_language.c LIBS kiln_test_support kiln)
set_source_files_properties(test_language.c PROPERTIES
  COMPILE_DEFINITIONS KILN_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/language.cu)

foreach(part driver fft)
  kiln_test(cpu-${part} SOURCES test_${part}.c module.c
    LIBS kiln_test_support kiln_common kiln_cuda_headers)
  add_dependencies(test-cpu-${part} kiln-cpu kiln-compiler)
endforeach()
