file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(kiln_test_fixture STATIC estate.c fixture.c)
set_source_files_properties(fixture.c PROPERTIES OBJECT_DEPENDS "${kernels}"
  COMPILE_DEFINITIONS KERNEL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/kernels")
target_link_libraries(kiln_test_fixture PUBLIC kiln_test_support kiln PkgConfig::CMOCKA m)

add_custom_target(integration-tests)
foreach(name protocol limits launch parameters globals memory names streams cache jit_cache
             sources library recovery deadlines quotas lifecycle users storm chaos
             moves stopping injection host_memory state anchor textures watch crowd
             graph_pool)
  kiln_test(${name} SOURCES ${name}_test.c LIBS kiln_test_fixture)
  set_tests_properties(${name} PROPERTIES LABELS integration)
  add_dependencies(integration-tests test-${name})
endforeach()
target_link_libraries(test-memory PRIVATE kiln_cuda_headers ${CMAKE_DL_LIBS})
target_link_libraries(test-state PRIVATE kiln_common)
target_link_libraries(test-anchor PRIVATE kiln_runtime)
target_link_libraries(test-users PRIVATE kiln_supervisor)
target_link_libraries(test-stopping PRIVATE Threads::Threads)
target_link_libraries(test-library PRIVATE Threads::Threads)

add_executable(kilnd-for-anyone admit_anyone.c ${PROJECT_SOURCE_DIR}/daemon/supervisor/main.c)
set_target_properties(kilnd-for-anyone PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(kilnd-for-anyone PRIVATE kiln_supervisor)
target_link_options(kilnd-for-anyone PRIVATE LINKER:--wrap=access_check)
add_dependencies(integration-tests kilnd kilnd-for-anyone)

# A worker whose allocations can be made to fail; see faults.h. kilnd looks for its children beside
# itself, so a copy of it gets a folder with this worker and the ordinary other children.
set(faulty ${PROJECT_BINARY_DIR}/tests/faulty)
add_executable(kiln-worker-faulty faults.c $<TARGET_OBJECTS:kiln-worker>)
set_target_properties(kiln-worker-faulty PROPERTIES
  OUTPUT_NAME kiln-worker RUNTIME_OUTPUT_DIRECTORY ${faulty})
target_link_libraries(kiln-worker-faulty PRIVATE $<TARGET_PROPERTY:kiln-worker,LINK_LIBRARIES>)
foreach(symbol malloc calloc realloc reallocarray strndup tsearch memfd_create pwrite fdpass_send
               driver_load client_start)
  target_link_options(kiln-worker-faulty PRIVATE LINKER:--wrap=${symbol})
endforeach()
add_custom_command(OUTPUT ${faulty}/kilnd DEPENDS kilnd
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:kilnd> ${faulty}/kilnd
  COMMAND ${CMAKE_COMMAND} -E create_symlink ../../libexec/kiln/kiln-compiler ${faulty}/kiln-compiler
  COMMAND ${CMAKE_COMMAND} -E create_symlink ../../libexec/kiln/kiln-cpu.so ${faulty}/kiln-cpu.so)
add_custom_target(kilnd-faulty DEPENDS ${faulty}/kilnd)
add_dependencies(test-injection kilnd-faulty kiln-worker-faulty)
