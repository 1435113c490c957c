
# bench-daemon runs the same trials as two programs: through kiln, and with plain driver calls.
function(bench_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBS" ${ARGN})
  add_executable(bench-${name} ${arg_SOURCES})
  set_target_properties(bench-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(bench-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(bench-${name} PRIVATE ${arg_LIBS})
endfunction()

bench_program(client SOURCES trials.c side_kiln.c LIBS kiln)
bench_program(direct SOURCES trials.c side_direct.c LIBS kiln_cuda_headers cuda)
bench_program(daemon SOURCES daemon.c crew.c rows.c LIBS kiln kiln_test_support Threads::Threads)
add_dependencies(bench-daemon bench-client bench-direct)
bench_program(signal SOURCES signal.c signal_baseline.c
  LIBS kiln kiln_test_support kiln_device Threads::Threads)

add_test(NAME bench-smoke COMMAND bench-daemon --smoke)
set_tests_properties(bench-smoke PROPERTIES TIMEOUT 300)
