add_executable(kiln-cli
  argument.c array.c buffers.c build.c cli.c compile.c daemon.c doctor.c jobs.c
  load.c load_client.c main.c metrics.c npy.c options.c output.c print.c run.c
  status.c top.c under.c)
set_target_properties(kiln-cli PROPERTIES OUTPUT_NAME kiln)
target_link_libraries(kiln-cli PRIVATE kiln kiln_proto m ${CMAKE_DL_LIBS})
add_subdirectory(correlate)
