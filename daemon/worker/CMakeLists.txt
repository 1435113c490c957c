# Calls run one way: main.c, session/, handlers/ and correlate/, objects/, client.c, process/.
add_executable(kiln-worker
  main.c warmup.c client.c
  session/connection.c session/dispatch.c session/greeting.c session/ledger.c session/move.c
  session/orders.c session/reply.c session/restore.c session/roster.c session/thread.c
  handlers/arguments.c handlers/buffers.c handlers/builds.c handlers/graphs.c handlers/launch.c
  handlers/managed.c handlers/modules.c handlers/names.c handlers/service.c handlers/streams.c
  handlers/transfers.c
  objects/buffer.c objects/managed.c objects/module.c objects/pool.c objects/state.c
  objects/stream.c objects/table.c
  process/coredump.c process/output.c process/setup.c)
target_link_libraries(kiln-worker PRIVATE kiln_correlate kiln_runtime m)
set_target_properties(kiln-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KILN_LIBEXEC_DIR})
include(handlers/attributes.cmake)
add_subdirectory(correlate)
add_subdirectory(texture)
