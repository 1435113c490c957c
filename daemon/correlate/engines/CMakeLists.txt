target_sources(kiln_correlate PRIVATE
  ../alarm.c ../distance.c ../range.c ../slice.c
  chirp.c engine.c fused.c library.c mixed.c screen.c sources.c tensor.c twins.c)

file(GLOB kernels CONFIGURE_DEPENDS ../kernels/*)
set_source_files_properties(sources.c TARGET_DIRECTORY kiln_correlate PROPERTIES
  OBJECT_DEPENDS "${kernels}"
  COMPILE_DEFINITIONS KILN_KERNEL_DIR="${CMAKE_CURRENT_SOURCE_DIR}/../kernels")
