pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET GLOBAL cmocka)

# kiln_test(NAME SOURCES file... [LIBS target...]): a cmocka program, built as tests/test-NAME.
# A program that skipped any of its tests exits with 77, which CTest reports as skipped.
function(kiln_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBS" ${ARGN})
  add_executable(test-${name} ${arg_SOURCES})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(test-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(test-${name} PRIVATE PkgConfig::CMOCKA m ${arg_LIBS})
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endfunction()

foreach(folder support unit compiler cpu ptx integration signal cli service hosts fuzz bench)
  add_subdirectory(${folder})
endforeach()
