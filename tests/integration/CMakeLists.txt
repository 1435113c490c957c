file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(kiln_test_fixture STATIC estate.c fixture.c)
set_source_files_properties(fixture.c PROPERTIES OBJECT_DEPENDS "${kernels}"
  COMPILE_DEFINITIONS KERNEL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/kernels")
target_link_libraries(kiln_test_fixture PUBLIC kiln_test_support kiln PkgConfig::CMOCKA m)

add_custom_target(integration-tests)
foreach(name protocol limits launch parameters globals memory names streams cache jit_cache
             sources library recovery deadlines quotas lifecycle users storm chaos
             moves stopping textures)
  kiln_test(${name} SOURCES ${name}_test.c LIBS kiln_test_fixture)
  set_tests_properties(${name} PROPERTIES LABELS integration)
  add_dependencies(integration-tests test-${name})
endforeach()
target_link_libraries(test-memory PRIVATE kiln_cuda_headers ${CMAKE_DL_LIBS})
target_link_libraries(test-users PRIVATE kiln_supervisor)
target_link_libraries(test-stopping PRIVATE Threads::Threads)
target_link_libraries(test-library PRIVATE Threads::Threads)

add_executable(kilnd-for-anyone admit_anyone.c ${PROJECT_SOURCE_DIR}/daemon/supervisor/main.c)
set_target_properties(kilnd-for-anyone PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(kilnd-for-anyone PRIVATE kiln_supervisor)
target_link_options(kilnd-for-anyone PRIVATE LINKER:--wrap=access_check)
add_dependencies(integration-tests kilnd kilnd-for-anyone)
