# For compressed fatbins.
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET liblz4 libzstd)

add_executable(kiln-compiler
  build.c describe.c main.c params.c
  base/overlay.c base/process.c base/symbol.c base/target.c base/tool.c
  binary/binary.c binary/cubin.c binary/cubin_edit.c binary/fatbin.c binary/jit.c binary/linker.c
  binary/ptx.c binary/ptx_usage.c
  source/constants.c source/files.c source/headers.c source/nvrtc.c source/nvrtc_files.c
  source/options.c source/signatures.c source/source.c
  host/build.c host/source.c host/symbols.c)
set_target_properties(kiln-compiler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KILN_LIBEXEC_DIR})
# supc++ is the static part of the C++ runtime that holds the demangler.
target_link_libraries(kiln-compiler PRIVATE
  kiln_common kiln_cuda_headers PkgConfig::DECOMPRESSORS Threads::Threads supc++)

# The CPU device's prelude is embedded in the compiler.
set(prelude ${PROJECT_SOURCE_DIR}/daemon/device/cpu/prelude)
file(GLOB_RECURSE prelude_files CONFIGURE_DEPENDS ${prelude}/*)
set_source_files_properties(host/source.c PROPERTIES
  COMPILE_DEFINITIONS KILN_PRELUDE_DIR="${prelude}" OBJECT_DEPENDS "${prelude_files}")

# NVRTC must find these in the program, ahead of the C library's.
target_link_options(kiln-compiler PRIVATE
  LINKER:--export-dynamic-symbol=fopen LINKER:--export-dynamic-symbol=__xstat)

# The library that is preloaded into g++ is embedded too. g++ cannot take a sanitizer's runtime.
add_library(kiln-preload MODULE base/overlay.c host/preload.c)
set_target_properties(kiln-preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(kiln-preload PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(kiln-preload PRIVATE -fno-sanitize=all)
target_link_options(kiln-preload PRIVATE -fno-sanitize=all -s)
set(preload ${CMAKE_CURRENT_BINARY_DIR}/libkiln-preload.so)
add_dependencies(kiln-compiler kiln-preload)
set_source_files_properties(host/build.c PROPERTIES
  COMPILE_DEFINITIONS KILN_PRELOAD="${preload}" OBJECT_DEPENDS ${preload})
