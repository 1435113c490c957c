/*
 * Streams and events. A stream with work borrows a runner thread until its queue is empty. There is
 * a runner for every such stream, so none holds up another, and runners that stay idle end.
 */
#include "daemon/device/cpu/cpu.h"

#include <pthread.h>
#include <signal.h>

enum { RUNNER_IDLE_S = 2, RUNNER_STACK = 2 * MIB, SIGNAL_STACK = 128 * KIB };

struct CUstream_st {
    List commands, in_all, in_ready;
    uint64_t submitted, done;
    pthread_cond_t advanced;
};

/* The moment at which a stream has done `count` commands. */
typedef struct {
    CUstream stream;
    uint64_t count;
} Point;

struct CUevent_st {
    Point point;
    uint64_t time_ns;
    unsigned references;
    bool timed;
};

typedef struct {
    Command command;
    Point point;
    CUevent event;
} EventCommand;

/* Guards everything in this file. No command runs under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static List ready = LIST_INIT(ready);
static List all;
static struct CUstream_st default_stream = {.commands = LIST_INIT(default_stream.commands),
                                            .in_all = LIST_INIT(all),
                                            .advanced = PTHREAD_COND_INITIALIZER};
static List all = LIST_INIT(default_stream.in_all);
/* Runners without a stream, less the streams that are ready for one. */
static unsigned spare_runners;

static CUstream stream_resolve(CUstream stream) {
    return (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD ? stream : &default_stream;
}

void command_free(Command *command) {
    if (command && command->release)
        command->release(command);
    free(command);
}

void *command_clone(const Command *command, size_t size) {
    void *clone = malloc(size);
    return clone ? memcpy(clone, command, size) : NULL;
}

static void stream_drain(CUstream stream) {
    while (!list_is_empty(&stream->commands) && !fault_result()) {
        Command *command = list_first(&stream->commands, Command, link);
        pthread_mutex_unlock(&lock);
        fault_catch(true);
        command->run(command);
        fault_catch(false);
        if (command->release)
            command->release(command);
        pthread_mutex_lock(&lock);
        list_remove(&command->link);
        free(command);
        stream->done++;
        pthread_cond_broadcast(&stream->advanced);
    }
}

/* The next stream to serve, or NULL once there has been none for a while. */
static CUstream runner_wait(void) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += RUNNER_IDLE_S;
    while (list_is_empty(&ready) && pthread_cond_timedwait(&work_arrived, &lock, &end) == 0) {
    }
    return list_first(&ready, struct CUstream_st, in_ready);
}

static void *runner_main(void *signal_stack) {
    sigset_t blocked;
    fault_other_signals(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    stack_t previous;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK}, &previous);
    pthread_mutex_lock(&lock);
    for (CUstream stream; (stream = runner_wait()); spare_runners++) {
        list_remove(&stream->in_ready);
        stream_drain(stream);
    }
    spare_runners--;
    pthread_mutex_unlock(&lock);
    block_forget();
    sigaltstack(&previous, NULL);
    free(signal_stack);
    return NULL;
}

static bool runner_start(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, RUNNER_STACK);
    void *signal_stack = malloc(SIGNAL_STACK);
    bool started =
        signal_stack && pthread_create(&thread, &attributes, runner_main, signal_stack) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        spare_runners++;
    else
        free(signal_stack);
    return started;
}

static CUresult stream_append(CUstream stream, Command *command) {
    CUresult result = fault_result();
    if (result)
        return result;
    if (list_is_empty(&stream->commands)) {
        if (!spare_runners && !runner_start())
            return CUDA_ERROR_OUT_OF_MEMORY;
        spare_runners--;
        list_append(&ready, &stream->in_ready);
        pthread_cond_signal(&work_arrived);
    }
    list_append(&stream->commands, &command->link);
    stream->submitted++;
    return CUDA_SUCCESS;
}

CUresult stream_submit(CUstream stream, Command *command) {
    if (!command)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    CUresult result = stream_append(stream_resolve(stream), command);
    pthread_mutex_unlock(&lock);
    if (result)
        command_free(command);
    return result;
}

void streams_wake(void) {
    pthread_mutex_lock(&lock);
    list_for_each(struct CUstream_st, stream, &all, in_all)
        pthread_cond_broadcast(&stream->advanced);
    pthread_mutex_unlock(&lock);
}

static bool point_passed(Point point) {
    return !point.stream || point.stream->done >= point.count;
}

static void point_wait(Point point) {
    while (!point_passed(point) && !fault_result())
        pthread_cond_wait(&point.stream->advanced, &lock);
}

static CUresult stream_create(CUstream *created, unsigned flags, int priority) {
    CUstream stream = calloc(1, sizeof *stream);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    list_init(&stream->commands);
    pthread_cond_init(&stream->advanced, NULL);
    pthread_mutex_lock(&lock);
    list_append(&all, &stream->in_all);
    pthread_mutex_unlock(&lock);
    *created = stream;
    return fault_result();
}

static CUresult stream_query(CUstream stream) {
    pthread_mutex_lock(&lock);
    bool idle = list_is_empty(&stream_resolve(stream)->commands);
    pthread_mutex_unlock(&lock);
    CUresult result = fault_result();
    return result || idle ? result : CUDA_ERROR_NOT_READY;
}

static CUresult stream_synchronize(CUstream stream) {
    stream = stream_resolve(stream);
    pthread_mutex_lock(&lock);
    point_wait((Point){stream, stream->submitted});
    pthread_mutex_unlock(&lock);
    services_drain();
    return fault_result();
}

static CUresult event_create(CUevent *event, unsigned flags) {
    CUresult result = fault_result();
    if (result)
        return result;
    if (!(*event = malloc(sizeof **event)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **event = (struct CUevent_st){.references = 1, .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
    return CUDA_SUCCESS;
}

static CUresult event_destroy(CUevent event) {
    pthread_mutex_lock(&lock);
    if (--event->references == 0)
        free(event);
    pthread_mutex_unlock(&lock);
    return fault_result();
}

/* Only an event's latest record gives it its time. */
static void record_run(Command *command) {
    EventCommand *record = (EventCommand *)command;
    CUevent event = record->event;
    pthread_mutex_lock(&lock);
    if (event->point.stream == record->point.stream && event->point.count == record->point.count)
        event->time_ns = now_ns();
    pthread_mutex_unlock(&lock);
    event_destroy(event);
}

static CUresult event_record(CUevent event, CUstream stream) {
    EventCommand *record = malloc(sizeof *record);
    if (!record)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stream = stream_resolve(stream);
    pthread_mutex_lock(&lock);
    *record = (EventCommand){{record_run}, {stream, stream->submitted + 1}, event};
    CUresult result = stream_append(stream, &record->command);
    if (result) {
        free(record);
    } else {
        event->point = record->point;
        event->references++;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static void wait_run(Command *command) {
    pthread_mutex_lock(&lock);
    point_wait(((EventCommand *)command)->point);
    pthread_mutex_unlock(&lock);
}

static CUresult stream_wait_event(CUstream stream, CUevent event, unsigned flags) {
    pthread_mutex_lock(&lock);
    EventCommand wait = {{wait_run}, event->point};
    pthread_mutex_unlock(&lock);
    return stream_submit(stream, command_clone(&wait.command, sizeof wait));
}

static CUresult event_elapsed(float *ms, CUevent start, CUevent stop) {
    CUresult result = fault_result();
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    if (!start->point.stream || !stop->point.stream || !start->timed || !stop->timed)
        result = CUDA_ERROR_INVALID_HANDLE;
    else if (!point_passed(start->point) || !point_passed(stop->point))
        result = CUDA_ERROR_NOT_READY;
    else
        *ms = (float)(int64_t)(stop->time_ns - start->time_ns) / (float)NS_PER_MS;
    pthread_mutex_unlock(&lock);
    return result;
}

void stream_fill(Driver *driver) {
    driver->cuStreamCreateWithPriority = stream_create;
    driver->cuStreamQuery = stream_query;
    driver->cuStreamSynchronize = stream_synchronize;
    driver->cuStreamWaitEvent = stream_wait_event;
    driver->cuEventCreate = event_create;
    driver->cuEventDestroy = event_destroy;
    driver->cuEventRecord = event_record;
    driver->cuEventElapsedTime = event_elapsed;
}
