find_library(KILN_NVJITLINK nvJitLink REQUIRED HINTS ${KILN_CUDA_LIB})

kiln_test(ptx-builder SOURCES test_builder.c programs.c LIBS kiln_test_support kiln_ptx)
# The generator reads the builder's table, which the library does not export.
kiln_test(ptx-assemble
  SOURCES test_assemble.c generate.c programs.c ${PROJECT_SOURCE_DIR}/client/ptx/table.c
  LIBS kiln_test_support kiln_ptx kiln_cuda_headers ${KILN_NVJITLINK})
kiln_test(ptx-run SOURCES test_run.c programs.c LIBS kiln_test_support kiln kiln_ptx)
