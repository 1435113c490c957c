# The command's own tests, beside these, run under pytest.
kiln_test(replay SOURCES replay_test.c LIBS kiln_test_support kiln)
kiln_test(calls SOURCES calls_test.c LIBS kiln_test_support kiln)
