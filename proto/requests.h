/*
 * Every request, declared once. Its struct, its decoding, its handler's prototype and its place in
 * the dispatch table and the statistics follow from here. docs/protocol.md gives the meanings.
 */
#pragma once

#include "proto/requests_jobs.h"
#include "proto/requests_signal.h"
#include "proto/requests_texture.h"

// clang-format off
#define HELLO_FIELDS(F) \
    F(version, U32, REQUIRED) F(name, STR, OPTIONAL) F(device, U32, OPTIONAL) \
    F(isolated, BOOL, OPTIONAL) F(resume, STR, OPTIONAL) F(linger, BOOL, OPTIONAL) \
    F(stats, BOOL, OPTIONAL) F(coredump, BOOL, OPTIONAL)
#define NO_FIELDS(F)

#define COMPILE_FIELDS(F) \
    F(source, STR, REQUIRED) F(options, ARRAY, OPTIONAL) F(headers, MAP, OPTIONAL) \
    F(names, ARRAY, OPTIONAL) F(load, BOOL, OPTIONAL) F(timeout_ms, U32, OPTIONAL) \
    F(files, MAP, OPTIONAL)
#define LOAD_FIELDS(F) \
    F(data, BIN, REQUIRED) F(jit, MAP, OPTIONAL) F(timeout_ms, U32, OPTIONAL)
#define LINK_FIELDS(F) \
    F(inputs, ARRAY, REQUIRED) F(jit, MAP, OPTIONAL) F(symbols, MAP, OPTIONAL) \
    F(load, BOOL, OPTIONAL) F(timeout_ms, U32, OPTIONAL)
#define FETCH_FIELDS(F) F(module, HANDLE, REQUIRED) F(format, STR, REQUIRED)
#define DESCRIBE_FIELDS(F) F(module, HANDLE, REQUIRED)
#define KERNEL_FIELDS(F) \
    F(module, HANDLE, REQUIRED) F(kernel, ANY, REQUIRED) F(shared, U32, OPTIONAL)
#define READ_GLOBAL_FIELDS(F) \
    F(module, HANDLE, REQUIRED) F(name, STR, REQUIRED) F(offset, U64, OPTIONAL) \
    F(size, U64, OPTIONAL)
#define WRITE_GLOBAL_FIELDS(F) \
    F(module, HANDLE, REQUIRED) F(name, STR, REQUIRED) F(offset, U64, OPTIONAL) \
    F(data, BIN, REQUIRED)

#define PLACE_FIELDS(F) F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL)
#define ALLOC_FIELDS(F) \
    F(size, U64, REQUIRED) F(kind, STR, OPTIONAL) F(exportable, BOOL, OPTIONAL) \
    F(fds, U32, OPTIONAL)
#define FREE_FIELDS(F) F(handle, HANDLE, REQUIRED)
#define WRITE_FIELDS(F) \
    PLACE_FIELDS(F) F(data, BIN, REQUIRED) F(stream, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL)
#define READ_FIELDS(F) \
    PLACE_FIELDS(F) F(size, U64, REQUIRED) F(stream, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL)
#define FILL_FIELDS(F) \
    PLACE_FIELDS(F) F(size, U64, OPTIONAL) F(pattern, BIN, OPTIONAL) F(stream, HANDLE, OPTIONAL)
#define COPY_FIELDS(F) \
    F(to, MAP, REQUIRED) F(from, MAP, REQUIRED) F(size, U64, REQUIRED) F(stream, HANDLE, OPTIONAL)
#define EXPORT_FIELDS(F) F(buffer, HANDLE, REQUIRED) F(type, STR, OPTIONAL) F(slab, BOOL, OPTIONAL)
#define ADVISE_FIELDS(F) \
    PLACE_FIELDS(F) F(size, U64, OPTIONAL) F(advice, STR, REQUIRED) F(location, STR, OPTIONAL)
#define PREFETCH_FIELDS(F) \
    PLACE_FIELDS(F) F(size, U64, OPTIONAL) F(location, STR, OPTIONAL) F(stream, HANDLE, OPTIONAL)
#define PUBLISH_FIELDS(F) F(buffer, HANDLE, REQUIRED) F(name, STR, REQUIRED) F(type, STR, OPTIONAL)
#define NAME_FIELDS(F) F(name, STR, REQUIRED)

#define LAUNCH_FIELDS(F) \
    F(module, HANDLE, REQUIRED) F(kernel, ANY, REQUIRED) F(grid, ANY, REQUIRED) \
    F(block, ANY, REQUIRED) F(args, ANY, OPTIONAL) F(shared, U32, OPTIONAL) \
    F(stream, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL) F(cooperative, BOOL, OPTIONAL) \
    F(cluster, ANY, OPTIONAL)
#define SYNC_FIELDS(F) \
    F(stream, HANDLE, OPTIONAL) F(event, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL) \
    F(watch, U64, OPTIONAL)
#define QUERY_FIELDS(F) F(stream, HANDLE, OPTIONAL) F(event, HANDLE, OPTIONAL)
#define STREAM_FIELDS(F) F(priority, I64, OPTIONAL)
#define EVENT_USE_FIELDS(F) F(event, HANDLE, REQUIRED) F(stream, HANDLE, OPTIONAL)
#define ELAPSED_FIELDS(F) F(start, HANDLE, REQUIRED) F(stop, HANDLE, REQUIRED)
#define GRAPH_FIELDS(F) F(steps, ARRAY, REQUIRED)
#define REPLAY_FIELDS(F) \
    F(graph, HANDLE, REQUIRED) F(updates, ARRAY, OPTIONAL) F(stream, HANDLE, OPTIONAL) \
    F(timeout_ms, U32, OPTIONAL)

#define ATTRIBUTE_FIELDS(F) \
    F(object, STR, REQUIRED) F(name, STR, OPTIONAL) F(value, ANY, OPTIONAL) \
    F(module, HANDLE, OPTIONAL) F(kernel, ANY, OPTIONAL) F(buffer, HANDLE, OPTIONAL) \
    F(offset, U64, OPTIONAL) F(size, U64, OPTIONAL)

/* X(method, Type, FIELD_LIST). The busiest come first. `hello` is the supervisor's. */
#define REQUESTS(X) \
    X(launch, LaunchRequest, LAUNCH_FIELDS) \
    X(sync, SyncRequest, SYNC_FIELDS) \
    X(alloc, AllocRequest, ALLOC_FIELDS) \
    X(free, FreeRequest, FREE_FIELDS) \
    X(write, WriteRequest, WRITE_FIELDS) \
    X(read, ReadRequest, READ_FIELDS) \
    X(copy, CopyRequest, COPY_FIELDS) \
    X(fill, FillRequest, FILL_FIELDS) \
    SIGNAL_REQUESTS(X) \
    X(compile, CompileRequest, COMPILE_FIELDS) \
    X(load, LoadRequest, LOAD_FIELDS) \
    X(link, LinkRequest, LINK_FIELDS) \
    X(fetch, FetchRequest, FETCH_FIELDS) \
    X(describe, DescribeRequest, DESCRIBE_FIELDS) \
    X(kernel, KernelRequest, KERNEL_FIELDS) \
    X(read_global, ReadGlobalRequest, READ_GLOBAL_FIELDS) \
    X(write_global, WriteGlobalRequest, WRITE_GLOBAL_FIELDS) \
    X(export, ExportRequest, EXPORT_FIELDS) \
    X(advise, AdviseRequest, ADVISE_FIELDS) \
    X(prefetch, PrefetchRequest, PREFETCH_FIELDS) \
    X(publish, PublishRequest, PUBLISH_FIELDS) \
    X(open, OpenRequest, NAME_FIELDS) \
    X(remove, RemoveRequest, NAME_FIELDS) \
    X(list, ListRequest, NO_FIELDS) \
    TEXTURE_REQUESTS(X) \
    X(query, QueryRequest, QUERY_FIELDS) \
    X(stream, StreamRequest, STREAM_FIELDS) \
    X(event, EventRequest, NO_FIELDS) \
    X(record, RecordRequest, EVENT_USE_FIELDS) \
    X(wait, WaitRequest, EVENT_USE_FIELDS) \
    X(elapsed, ElapsedRequest, ELAPSED_FIELDS) \
    X(graph, GraphRequest, GRAPH_FIELDS) \
    X(replay, ReplayRequest, REPLAY_FIELDS) \
    X(get_attribute, GetAttributeRequest, ATTRIBUTE_FIELDS) \
    X(set_attribute, SetAttributeRequest, ATTRIBUTE_FIELDS) \
    X(ping, PingRequest, NO_FIELDS) \
    X(ring, RingRequest, NO_FIELDS) \
    X(stats, StatsRequest, NO_FIELDS) \
    JOB_REQUESTS(X) \
    X(clear_cache, ClearCacheRequest, NO_FIELDS)
// clang-format on

FIELDS(HelloRequest, hello_request, HELLO_FIELDS)
FIELDS(Place, place, PLACE_FIELDS)

#define REQUEST_STRUCT(method, Type, LIST) FIELDS(Type, method##_request, LIST)
REQUESTS(REQUEST_STRUCT)

#define REQUEST_ENUMERATOR(method, Type, LIST) METHOD_##method,
typedef enum { REQUESTS(REQUEST_ENUMERATOR) METHOD_COUNT } Method;

#define REQUEST_MEMBER(method, Type, LIST) Type method;
typedef union {
    REQUESTS(REQUEST_MEMBER)
} Request;

const char *method_name(Method method);
bool method_parse(Str name, Method *method, Error *error);
bool request_decode(Method method, Value fields, Request *request, Error *error);
