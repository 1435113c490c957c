#include "daemon/worker/process/output.h"

#include <fcntl.h>
#include <stdio.h>

#include "daemon/common/memfile.h"
#include "daemon/common/sanitizer.h"

#define WAITING_MAX MIB

static bool capture_stderr(Output *output) {
#if SANITIZED
    /* The sanitizers report to the descriptor, and must reach the log. */
    (void)output;
    stderr = stdout;
    return true;
#else
    return dup2(output->capture, STDERR_FILENO) >= 0;
#endif
}

/* A file rather than a pipe, so that the driver never blocks while it prints. */
bool output_capture(Output *output, Error *error) {
    *output = (Output){PTHREAD_MUTEX_INITIALIZER, LIST_INIT(output->listeners)};
    if ((output->capture = memfile_create("kiln-output", 0, error)) < 0)
        return false;
    return (fcntl(output->capture, F_SETFL, O_APPEND) == 0 &&
            dup2(output->capture, STDOUT_FILENO) >= 0 && capture_stderr(output)) ||
           fail_errno(error, "capture the kernels' output");
}

static void listener_append(Listener *listener, const char *text, size_t size) {
    size = min_u64(size, WAITING_MAX - listener->size);
    char *grown = size ? realloc(listener->text, listener->size + size) : NULL;
    if (!grown)
        return;
    memcpy(grown + listener->size, text, size);
    listener->text = grown;
    listener->size += size;
}

void output_collect(Output *output) {
    pthread_mutex_lock(&output->lock);
    (void)fflush(stdout);
    off_t start = output->collected;
    char chunk[16 << 10];
    for (ssize_t size;
         (size = pread(output->capture, chunk, sizeof chunk, output->collected)) > 0;) {
        output->collected += size;
        list_for_each(Listener, listener, &output->listeners, link)
            if (atomic_load(&listener->listening))
                listener_append(listener, chunk, (size_t)size);
    }
    if (output->collected != start)
        fallocate(output->capture, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  output->collected);
    pthread_mutex_unlock(&output->lock);
}

bool output_is_awaited(Output *output) {
    bool awaited = false;
    pthread_mutex_lock(&output->lock);
    list_for_each(Listener, listener, &output->listeners, link)
        awaited |= atomic_load(&listener->listening);
    pthread_mutex_unlock(&output->lock);
    return awaited;
}

void listener_add(Output *output, Listener *listener) {
    listener->output = output;
    pthread_mutex_lock(&output->lock);
    list_append(&output->listeners, &listener->link);
    pthread_mutex_unlock(&output->lock);
}

static void listener_clear(Listener *listener) {
    free(listener->text);
    listener->text = NULL;
    listener->size = 0;
}

void listener_remove(Listener *listener) {
    Output *output = listener->output;
    pthread_mutex_lock(&output->lock);
    list_remove(&listener->link);
    listener_clear(listener);
    pthread_mutex_unlock(&output->lock);
}

void listener_pack(Listener *listener, Pack *pack) {
    Output *output = listener->output;
    pthread_mutex_lock(&output->lock);
    if (listener->size)
        pack_str(pack, "output", (Str){listener->text, listener->size});
    listener_clear(listener);
    pthread_mutex_unlock(&output->lock);
}

size_t listener_take(Listener *listener, char *space, size_t capacity) {
    Output *output = listener->output;
    pthread_mutex_lock(&output->lock);
    size_t size = min_u64(listener->size, capacity);
    if (size)
        memcpy(space, listener->text + listener->size - size, size);
    listener_clear(listener);
    pthread_mutex_unlock(&output->lock);
    return size;
}
