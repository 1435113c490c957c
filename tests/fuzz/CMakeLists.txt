set(targets frame request cache)
if(NOT KILN_FUZZ)
  # Compiled all the same, so that they keep building and are linted.
  list(TRANSFORM targets APPEND .c)
  add_library(kiln_fuzz_sources OBJECT ${targets} seeds.c)
  target_link_libraries(kiln_fuzz_sources PRIVATE kiln_proto)
  return()
endif()

# `fuzzers` builds tests/fuzz-NAME, and writes its first inputs to tests/corpus/NAME.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(seed-fuzzers seeds.c)
target_link_libraries(seed-fuzzers PRIVATE kiln_test_support kiln_supervisor)
add_custom_target(fuzzers COMMAND seed-fuzzers ${PROJECT_BINARY_DIR}/tests/corpus)

foreach(name ${targets})
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE kiln_proto)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
endforeach()
target_link_libraries(fuzz-cache PRIVATE kiln_supervisor)
