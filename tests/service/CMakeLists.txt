kiln_test(config SOURCES config.c LIBS kiln_supervisor)
kiln_test(histogram SOURCES histogram.c LIBS kiln_test_support)
