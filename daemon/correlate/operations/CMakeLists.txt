target_sources(kiln_correlate PRIVATE
  knots.c lineup.c norms.c overlap.c power.c scales.c sources.c stack.c staged.c sums.c)

file(GLOB kernels CONFIGURE_DEPENDS ../kernels/*)
set_source_files_properties(sources.c TARGET_DIRECTORY kiln_correlate PROPERTIES
  OBJECT_DEPENDS "${kernels}"
  COMPILE_DEFINITIONS KILN_KERNEL_DIR="${CMAKE_CURRENT_SOURCE_DIR}/../kernels")
