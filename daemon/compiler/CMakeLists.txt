# For compressed fatbins.
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET liblz4 libzstd)

add_executable(kiln-compiler
  build.c describe.c main.c params.c
  base/process.c base/symbol.c base/target.c base/tool.c
  binary/binary.c binary/cubin.c binary/cubin_edit.c binary/fatbin.c binary/jit.c binary/linker.c
  binary/ptx.c binary/ptx_usage.c
  source/constants.c source/headers.c source/nvrtc.c source/options.c source/signatures.c
  source/source.c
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
