add_library(kiln SHARED
  bulk.c cancel.c connection.c files.c launch.c memory.c modules.c private.c raw.c recovery.c report.c session.c settings.c streams.c
  texture.c transfer.c wait.c watch.c)
target_include_directories(kiln PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_subdirectory(correlate)
target_link_libraries(kiln PRIVATE kiln_proto)
target_link_options(kiln PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libkiln.map LINKER:-Bsymbolic-functions)
set_target_properties(kiln PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libkiln.map)
