add_library(kiln_compiler_harness STATIC harness.c)
target_link_libraries(kiln_compiler_harness PUBLIC kiln_test_support kiln_common PkgConfig::CMOCKA)
add_dependencies(kiln_compiler_harness kiln-compiler)

kiln_test(confine SOURCES confine.c LIBS kiln_test_support kiln_common Threads::Threads)
kiln_test(compiler-source SOURCES compile.c LIBS kiln_compiler_harness)
kiln_test(compiler-types SOURCES types.c LIBS kiln_compiler_harness)
kiln_test(compiler-targets SOURCES targets.c LIBS kiln_compiler_harness)
kiln_test(compiler-link SOURCES link.c LIBS kiln_compiler_harness)
kiln_test(modules-linked SOURCES modules.c LIBS kiln_compiler_harness kiln)
kiln_test(attributes SOURCES attributes.c LIBS kiln_compiler_harness)
kiln_test(attributes-driver SOURCES attributes_driver.c LIBS kiln_compiler_harness kiln_cuda_headers)
add_custom_target(compiler-tests DEPENDS
  test-compiler-source test-compiler-types test-compiler-targets test-compiler-link)

# These check the manual too.
set_tests_properties(compiler-source compiler-link attributes PROPERTIES
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
