add_library(kiln_device STATIC driver.c cuda/host.c cuda/load.c)
target_link_libraries(kiln_device PUBLIC kiln_common kiln_cuda_headers)

include(cuda/stub.cmake)
add_subdirectory(cpu)
