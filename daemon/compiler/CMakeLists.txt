# For compressed fatbins.
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET liblz4 libzstd)

add_executable(kiln-compiler
  binary.c constants.c cubin.c cubin_edit.c describe.c fatbin.c headers.c jit.c job.c linker.c
  main.c options.c process.c ptx.c source.c symbol.c target.c tool.c
  host_build.c host_ptx.c host_source.c host_symbols.c)
set_target_properties(kiln-compiler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KILN_LIBEXEC_DIR})
# supc++ is the static part of the C++ runtime that holds the demangler.
target_link_libraries(kiln-compiler PRIVATE
  kiln_common kiln_cuda_headers PkgConfig::DECOMPRESSORS Threads::Threads supc++)

# The CPU device's prelude is embedded in the compiler.
set(prelude ${PROJECT_SOURCE_DIR}/daemon/device/cpu/prelude)
file(GLOB_RECURSE prelude_files CONFIGURE_DEPENDS ${prelude}/*)
set_source_files_properties(host_source.c PROPERTIES
  COMPILE_DEFINITIONS KILN_PRELUDE_DIR="${prelude}" OBJECT_DEPENDS "${prelude_files}")
