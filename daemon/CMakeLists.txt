# A toolkit that is named is the only one searched, so that headers and libraries never mix.
set(named ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
list(GET named 0 toolkit)
set(CUDAToolkit_ROOT ${toolkit} CACHE PATH "The CUDA 13 toolkit")
unset(KILN_CUDA_INCLUDE CACHE)
unset(KILN_NVRTC CACHE)
unset(KILN_NVJITLINK CACHE)
find_path(KILN_CUDA_INCLUDE cuda.h REQUIRED NO_DEFAULT_PATH
  PATHS ${toolkit} PATH_SUFFIXES include targets/x86_64-linux/include)
# NVIDIA's wheels hold each library under its soname only.
find_library(KILN_NVRTC libnvrtc.so.13 REQUIRED NO_DEFAULT_PATH
  PATHS ${toolkit} PATH_SUFFIXES lib64 lib targets/x86_64-linux/lib lib/x86_64-linux-gnu)
get_filename_component(cuda_lib ${KILN_NVRTC} DIRECTORY)
set(KILN_CUDA_LIB ${cuda_lib} CACHE INTERNAL "Folder of the toolkit's libraries")
find_library(KILN_NVJITLINK libnvJitLink.so.13 REQUIRED NO_DEFAULT_PATH PATHS ${KILN_CUDA_LIB})

add_library(kiln_cuda_headers INTERFACE)
target_include_directories(kiln_cuda_headers SYSTEM INTERFACE ${KILN_CUDA_INCLUDE})

add_subdirectory(common)
add_subdirectory(device)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(correlate)
add_subdirectory(worker)
add_subdirectory(supervisor)

option(KILN_REMEMBER_TOOLKIT "Let the daemon use the build's toolkit where none is named" ON)
target_compile_definitions(kiln_common PRIVATE
  KILN_DEFAULT_TOOLKIT="$<$<BOOL:${KILN_REMEMBER_TOOLKIT}>:${toolkit}>")
