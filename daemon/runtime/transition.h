/* The names that callers use until they pass their task. */
#pragma once

#include "daemon/runtime/reclaim.h"

extern Device device;
extern _Thread_local Task *transition_task;

#define device_count(...) task_count(transition_task, __VA_ARGS__)
#define gate_enter(...) gate_acquire(transition_task, __VA_ARGS__)
#define gate_leave() gate_release(transition_task)
#define charge_set(...) charge_resize(transition_task, __VA_ARGS__)
#define memory_reclaim(...) reclaim_memory(transition_task, __VA_ARGS__)
#define warm_add(...) warm_insert(__VA_ARGS__, stream)
#define artifact_compile(...) artifact_of_source(transition_task, __VA_ARGS__)
#define artifact_build(...) artifact_of_build(transition_task, __VA_ARGS__)
#define job_begin build_begin
#define job_begin_source build_begin_source
#define stream_flush() task_flush(transition_task)
