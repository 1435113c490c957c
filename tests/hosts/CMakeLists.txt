# Stand-ins for hosts that the tests cannot have. The Python tests in this folder use them.
set(folder ${PROJECT_BINARY_DIR}/tests/hosts)

add_library(mock-driver MODULE mock_driver.c)
target_link_libraries(mock-driver PRIVATE kiln_common kiln_cuda_headers)
set_target_properties(mock-driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${folder})

add_executable(without-landlock without_landlock.c)
target_link_libraries(without-landlock PRIVATE PkgConfig::SECCOMP)
set_target_properties(without-landlock PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
