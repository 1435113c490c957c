add_executable(kiln-worker
  arguments.c buffers.c builds.c client.c coredump.c dispatch.c greeting.c launch.c main.c managed.c
  modules.c names.c objects.c output.c pool.c recordings.c roster.c service.c
  state.c streams.c transfers.c worker.c)
target_link_libraries(kiln-worker PRIVATE kiln_correlate kiln_runtime m)
set_target_properties(kiln-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KILN_LIBEXEC_DIR})
include(attributes.cmake)
add_subdirectory(correlate)
