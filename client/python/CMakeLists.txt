# The wheel's build, which pyproject.toml drives: the two client libraries and nothing else.
cmake_minimum_required(VERSION 3.22)
project(kiln_wheel LANGUAGES C)

set(KILN_DAEMON OFF CACHE BOOL "" FORCE)
add_subdirectory(../.. kiln EXCLUDE_FROM_ALL)

# With msgpack-c inside libkiln, the wheel needs only libc where it is installed.
find_library(KILN_MSGPACK_ARCHIVE NAMES libmsgpack-c.a libmsgpackc.a HINTS ${MSGPACK_LIBDIR})
if(KILN_MSGPACK_ARCHIVE)
  set_target_properties(PkgConfig::MSGPACK PROPERTIES INTERFACE_LINK_LIBRARIES ${KILN_MSGPACK_ARCHIVE})
else()
  message(WARNING "msgpack-c has no static archive here, so the wheel will need its shared library")
endif()

# A wheel cannot hold symbolic links, so each file takes its soname.
foreach(library kiln kiln_ptx)
  add_custom_target(bundle-${library} ALL DEPENDS ${library})
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION kiln/lib RENAME lib${library}.so.0)
endforeach()
