add_library(kiln_unit STATIC unit.c)
target_link_libraries(kiln_unit PUBLIC kiln_test_support PkgConfig::CMOCKA)

foreach(name frame fields pack param message ring link)
  kiln_test(proto-${name} SOURCES ${name}_test.c LIBS kiln_unit)
endforeach()
foreach(name pace pollers)
  kiln_test(${name} SOURCES ${name}_test.c LIBS kiln_runtime kiln_test_support PkgConfig::CMOCKA)
endforeach()
