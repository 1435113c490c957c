/* One line on standard error for each event. Control characters are escaped, so text stays text. */
#pragma once

#include "proto/base.h"

/* The values are syslog's. */
typedef enum { LEVEL_ERROR = 3, LEVEL_WARNING = 4, LEVEL_INFO = 6, LEVEL_DEBUG = 7 } LogLevel;

void log_set_verbose(bool verbose);
void log_line(LogLevel level, const char *format, ...) PRINTF_LIKE(2, 3);
