# A program that keeps to daemon.h, raw.h, random.h and system.h takes nothing from cmocka, and
# only one that uses client.h needs libkiln.
add_library(kiln_test_support STATIC
  check.c client.c daemon.c format.c random.c raw.c system.c test.c)
target_include_directories(kiln_test_support PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(kiln_test_support PUBLIC kiln_proto m PRIVATE PkgConfig::CMOCKA)
