pkg_check_modules(SUPERVISOR REQUIRED IMPORTED_TARGET GLOBAL libuv libcrypto libsystemd inih)

add_library(kiln_supervisor STATIC
  access.c builds.c cache.c cache_disk.c cache_entry.c calls.c child.c config.c config_keys.c
  config_text.c config_values.c daemon.c deadlines.c jit_cache.c listener.c log.c peer.c placement.c pool.c
  pressure.c session.c slabs.c stats.c user.c worker.c)
target_link_libraries(kiln_supervisor PUBLIC kiln_common PkgConfig::SUPERVISOR)

add_executable(kilnd main.c)
target_link_libraries(kilnd PRIVATE kiln_supervisor)
add_dependencies(kilnd kiln-worker kiln-compiler kiln-cpu)
