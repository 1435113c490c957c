#include "daemon/supervisor/log.h"

#include <stdarg.h>
#include <stdio.h>

static bool is_verbose;

void log_set_verbose(bool verbose) {
    is_verbose = verbose;
}

void log_line(LogLevel level, const char *format, ...) {
    if (level == LEVEL_DEBUG && !is_verbose)
        return;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char line[4 * sizeof text + 16];
    int size = getenv("JOURNAL_STREAM") ? sprintf(line, "<%d>", level) : sprintf(line, "kilnd: ");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        size += sprintf(line + size, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
    line[size++] = '\n';
    (void)fwrite(line, 1, (size_t)size, stderr);
}
