find_path(KILN_CUDA_INCLUDE cuda.h REQUIRED
  HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES include targets/x86_64-linux/include)
find_library(KILN_NVRTC nvrtc REQUIRED
  HINTS ${KILN_CUDA_INCLUDE}/.. PATH_SUFFIXES lib lib64)
get_filename_component(cuda_lib ${KILN_NVRTC} DIRECTORY)
set(KILN_CUDA_LIB ${cuda_lib} CACHE INTERNAL "Folder of the toolkit's libraries")

add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${KILN_CUDA_INCLUDE})

add_subdirectory(common)
add_subdirectory(device)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(correlate)
add_subdirectory(worker)
add_subdirectory(supervisor)
