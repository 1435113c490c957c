# The client wheel's build, which pyproject.toml drives: the extension, the two client libraries and
# the kiln command.
cmake_minimum_required(VERSION 3.22)
project(kiln_wheel LANGUAGES C)

# The main build only warns if Python's headers are missing.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(KILN_DAEMON OFF CACHE BOOL "" FORCE)
add_subdirectory(../.. kiln EXCLUDE_FROM_ALL)
add_custom_target(bundle ALL DEPENDS kiln_python kiln-cli)

# With msgpack-c linked in, the wheel needs only libc where it is installed.
find_library(KILN_MSGPACK_ARCHIVE NAMES libmsgpack-c.a libmsgpackc.a HINTS ${MSGPACK_LIBDIR})
if(KILN_MSGPACK_ARCHIVE)
  set_target_properties(PkgConfig::MSGPACK PROPERTIES INTERFACE_LINK_LIBRARIES ${KILN_MSGPACK_ARCHIVE})
else()
  message(WARNING "msgpack-c has no static archive here, so the wheel will need its shared library")
endif()

# A wheel cannot hold symbolic links, so each library takes its soname.
foreach(library kiln kiln_ptx)
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION kiln/lib RENAME lib${library}.so.0)
endforeach()
set_target_properties(kiln_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS kiln_python DESTINATION kiln)

# The command is the program itself, so that it starts without Python. The way from bin/ to the
# package depends on Python's version, so the command has a copy of libkiln at a fixed place.
set_target_properties(kiln-cli PROPERTIES INSTALL_RPATH $ORIGIN/../libexec/kiln-gpu)
install(TARGETS kiln-cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(PROGRAMS $<TARGET_FILE:kiln> DESTINATION ${SKBUILD_DATA_DIR}/libexec/kiln-gpu
  RENAME libkiln.so.0)
