# msgpack-c is "msgpack-c" from 6.0 on and "msgpack" before.
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET GLOBAL msgpack-c msgpack)

add_library(kiln_proto STATIC error.c fdpass.c fields.c frame.c link.c message.c pack.c param.c requests.c ring.c)
target_include_directories(kiln_proto PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_proto PUBLIC PkgConfig::MSGPACK m)
