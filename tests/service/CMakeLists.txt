set(supervisor ${PROJECT_SOURCE_DIR}/daemon/supervisor)
kiln_test(config SOURCES config.c ${supervisor}/config.c ${supervisor}/config_keys.c
  ${supervisor}/config_text.c ${supervisor}/config_values.c LIBS kiln_proto inih)
kiln_test(histogram SOURCES histogram.c LIBS kiln_test_support)
