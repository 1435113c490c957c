pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

add_library(kiln_correlate STATIC
  callback.c correlate.c peaks.c plan.c program.c sources.c transform.c)
add_subdirectory(engines)
add_subdirectory(operations)
target_link_libraries(kiln_correlate PUBLIC kiln_runtime PRIVATE PkgConfig::CRYPTO m)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
set_source_files_properties(sources.c PROPERTIES
  OBJECT_DEPENDS "${kernels}"
  COMPILE_DEFINITIONS KILN_KERNEL_DIR="${CMAKE_CURRENT_SOURCE_DIR}/kernels")
