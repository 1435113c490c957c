add_library(kiln_signal_checks STATIC reference.c search.c)
target_link_libraries(kiln_signal_checks PUBLIC kiln kiln_test_support PkgConfig::CMOCKA m)

kiln_test(correlate SOURCES banks.c main.c records.c refusals.c state.c sums.c time_domain.c values.c
  LIBS kiln_signal_checks Threads::Threads)
kiln_test(fft SOURCES fft.c LIBS kiln_signal_checks)
kiln_test(plans SOURCES plans.c LIBS kiln_signal_checks)
