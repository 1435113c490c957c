add_library(kiln_common STATIC memfile.c paths.c)
get_filename_component(cuda_root ${KILN_CUDA_INCLUDE} DIRECTORY)
target_compile_definitions(kiln_common PRIVATE KILN_CUDA_ROOT="${cuda_root}")
target_link_libraries(kiln_common PUBLIC kiln_proto ${CMAKE_DL_LIBS})
