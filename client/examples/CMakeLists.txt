add_executable(kiln-demo demo.c)
target_link_libraries(kiln-demo PRIVATE kiln m)

add_executable(example-saxpy saxpy.c)
target_link_libraries(example-saxpy PRIVATE kiln)
set_target_properties(example-saxpy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(example-ptx-saxpy ptx_saxpy.c)
target_link_libraries(example-ptx-saxpy PRIVATE kiln kiln_ptx)
set_target_properties(example-ptx-saxpy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
