#include "daemon/worker/output.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "daemon/common/memfile.h"
#include "daemon/common/sanitizer.h"

#define WAITING_MAX MIB

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static List listeners = LIST_INIT(listeners);
static int capture = -1;
static off_t collected;

static bool capture_stderr(void) {
#if SANITIZED
    /* The sanitizers report to the descriptor, and must reach the log. */
    stderr = stdout;
    return true;
#else
    return dup2(capture, STDERR_FILENO) >= 0;
#endif
}

/* A file rather than a pipe, so that the driver never blocks while it prints. */
bool output_capture(Error *error) {
    if ((capture = memfile_create("kiln-output", 0, error)) < 0)
        return false;
    return (fcntl(capture, F_SETFL, O_APPEND) == 0 && dup2(capture, STDOUT_FILENO) >= 0 &&
            capture_stderr()) ||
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

void output_collect(void) {
    pthread_mutex_lock(&lock);
    (void)fflush(stdout);
    off_t start = collected;
    char chunk[16 << 10];
    for (ssize_t size; (size = pread(capture, chunk, sizeof chunk, collected)) > 0;) {
        collected += size;
        list_for_each(Listener, listener, &listeners, link)
            if (atomic_load(&listener->listening))
                listener_append(listener, chunk, (size_t)size);
    }
    if (collected != start)
        fallocate(capture, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, collected);
    pthread_mutex_unlock(&lock);
}

bool output_is_awaited(void) {
    bool awaited = false;
    pthread_mutex_lock(&lock);
    list_for_each(Listener, listener, &listeners, link)
        awaited |= atomic_load(&listener->listening);
    pthread_mutex_unlock(&lock);
    return awaited;
}

void listener_add(Listener *listener) {
    pthread_mutex_lock(&lock);
    list_append(&listeners, &listener->link);
    pthread_mutex_unlock(&lock);
}

static void listener_clear(Listener *listener) {
    free(listener->text);
    listener->text = NULL;
    listener->size = 0;
}

void listener_remove(Listener *listener) {
    pthread_mutex_lock(&lock);
    list_remove(&listener->link);
    listener_clear(listener);
    pthread_mutex_unlock(&lock);
}

void listener_pack(Listener *listener, Pack *pack) {
    pthread_mutex_lock(&lock);
    if (listener->size)
        pack_str(pack, "output", (Str){listener->text, listener->size});
    listener_clear(listener);
    pthread_mutex_unlock(&lock);
}

size_t listener_take(Listener *listener, char *space, size_t capacity) {
    pthread_mutex_lock(&lock);
    size_t size = min_u64(listener->size, capacity);
    if (size)
        memcpy(space, listener->text + listener->size - size, size);
    listener_clear(listener);
    pthread_mutex_unlock(&lock);
    return size;
}
