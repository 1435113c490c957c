kiln_test(config SOURCES config.c LIBS kiln_supervisor)
kiln_test(histogram SOURCES histogram.c LIBS kiln_test_support)
kiln_test(arena SOURCES arena.c LIBS kiln_supervisor kiln_test_support)

foreach(name jobs fairness restart)
  kiln_test(${name} SOURCES ${name}.c LIBS kiln_test_fixture Threads::Threads)
  set_tests_properties(${name} PROPERTIES LABELS integration)
  add_dependencies(integration-tests test-${name})
endforeach()
