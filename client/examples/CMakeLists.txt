add_executable(kiln-demo demo.c)
target_link_libraries(kiln-demo PRIVATE kiln m)

add_executable(example-saxpy saxpy.c)
target_link_libraries(example-saxpy PRIVATE kiln)
set_target_properties(example-saxpy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
