add_library(kiln_runtime STATIC
  anchor.c artifact.c batcher.c charge.c device.c ending.c extents.c gate.c graph.c graph_pool.c heap.c module.c
  pace.c poller.c reclaim.c runtime.c scratch.c slab.c stack.c stream.c symbols.c task.c uplink.c wait.c warm.c)
target_link_libraries(kiln_runtime PUBLIC kiln_device Threads::Threads)
