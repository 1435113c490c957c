#include "daemon/worker/process/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/common/memfile.h"
#include "daemon/common/sanitizer.h"

#define WAITING_MAX MIB
enum { NOTICE_SIZE = 128, DEVICE_LINES = 8192, DEVICE_BYTES = 64 << 10 };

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
bool output_capture(Output *output, bool on_gpu, Error *error) {
    *output = (Output){PTHREAD_MUTEX_INITIALIZER, LIST_INIT(output->listeners), on_gpu};
    if ((output->capture = memfile_create("kiln-output", 0, error)) < 0)
        return false;
    return (fcntl(output->capture, F_SETFL, O_APPEND) == 0 &&
            dup2(output->capture, STDOUT_FILENO) >= 0 && capture_stderr(output)) ||
           fail_errno(error, "capture the kernels' output");
}

/* Once anything has been dropped, so is all that follows: the text has no holes. */
static void listener_append(Listener *listener, const char *text, size_t size) {
    size_t kept = listener->dropped ? 0 : min_u64(size, WAITING_MAX - listener->size);
    char *grown = kept ? realloc(listener->text, listener->size + kept + NOTICE_SIZE) : NULL;
    if (grown) {
        memcpy(grown + listener->size, text, kept);
        listener->text = grown;
        listener->size += kept;
    }
    listener->dropped += grown ? size - kept : size;
}

/*
 * A GPU's own buffer overwrites its oldest calls of printf without a sign. It holds more than
 * these, so less text than that is whole.
 */
static bool listener_may_have_overflowed(const Listener *listener) {
    size_t lines = 0;
    for (size_t i = 0; listener->text && i < listener->size; i++)
        lines += listener->text[i] == '\n';
    return listener->output->device_overwrites &&
           (lines >= DEVICE_LINES || listener->size >= DEVICE_BYTES);
}

/* Ends the text with a line that says what is missing. */
static Str listener_finish(Listener *listener, char spare[NOTICE_SIZE]) {
    char *text = listener->text ? listener->text : spare;
    size_t size = listener->size;
    if (listener->dropped)
        size += (size_t)snprintf(text + size, NOTICE_SIZE,
                                 "\n[kiln: output was cut here; at least %" PRIu64
                                 " more bytes were printed]\n",
                                 listener->dropped);
    else if (listener_may_have_overflowed(listener))
        size += (size_t)snprintf(text + size, NOTICE_SIZE,
                                 "\n[kiln: output may have been cut; the GPU keeps only the newest "
                                 "lines between two syncs]\n");
    return (Str){text, size};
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
    listener->size = listener->dropped = 0;
}

void listener_remove(Listener *listener) {
    Output *output = listener->output;
    pthread_mutex_lock(&output->lock);
    list_remove(&listener->link);
    listener_clear(listener);
    pthread_mutex_unlock(&output->lock);
}

void listener_put(Listener *listener, Str text) {
    pthread_mutex_lock(&listener->output->lock);
    listener_append(listener, text.data, text.size);
    atomic_store(&listener->listening, true);
    pthread_mutex_unlock(&listener->output->lock);
}

static void listener_add_field(Listener *listener, Pack *pack, bool clear) {
    pthread_mutex_lock(&listener->output->lock);
    char spare[NOTICE_SIZE];
    Str text = listener_finish(listener, spare);
    if (text.size)
        pack_str(pack, "output", text);
    if (clear)
        listener_clear(listener);
    pthread_mutex_unlock(&listener->output->lock);
}

void listener_pack(Listener *listener, Pack *pack) {
    listener_add_field(listener, pack, true);
}

void listener_show(Listener *listener, Pack *pack) {
    listener_add_field(listener, pack, false);
}

size_t listener_take(Listener *listener, char *space, size_t capacity) {
    Output *output = listener->output;
    pthread_mutex_lock(&output->lock);
    static const char notice[] = "[kiln: earlier output was cut]\n";
    char spare[NOTICE_SIZE];
    Str text = listener_finish(listener, spare);
    size_t size = min_u64(text.size, capacity);
    memcpy(space, text.data + text.size - size, size);
    if (size < text.size)
        memcpy(space, notice, sizeof notice - 1);
    listener_clear(listener);
    pthread_mutex_unlock(&output->lock);
    return size;
}
