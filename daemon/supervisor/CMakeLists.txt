pkg_check_modules(SUPERVISOR REQUIRED IMPORTED_TARGET GLOBAL libuv libcrypto libsystemd inih)

# Calls run one way: main.c and the other files here, reports/ and restart/, clients/, workers/,
# cache/, registry/, and last config/, core.c, digest.c and log.c.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(kiln_supervisor STATIC ${sources})
target_link_libraries(kiln_supervisor PUBLIC kiln_common PkgConfig::SUPERVISOR)

add_executable(kilnd main.c)
target_link_libraries(kilnd PRIVATE kiln_supervisor)
add_dependencies(kilnd kiln-worker kiln-compiler kiln-cpu)
