add_library(kiln_common STATIC channel.c verdict.c confine.c memfile.c paths.c)
target_link_libraries(kiln_common PUBLIC kiln_proto ${CMAKE_DL_LIBS})
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
target_link_libraries(kiln_common PRIVATE PkgConfig::SECCOMP)
