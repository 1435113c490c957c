add_subdirectory(lib)
add_subdirectory(ptx)
add_subdirectory(cli)
add_subdirectory(examples)
