/* The table of settings, from which keys, flags, defaults and the help text all follow. */
#pragma once

#include "daemon/supervisor/config/config.h"

typedef enum {
    KEY_PATH,
    KEY_BOOL,
    KEY_MODE,
    KEY_DEVICE,
    KEY_COUNT,
    KEY_SIZE,
    KEY_TIME,
    KEY_SOURCES,
    KEY_FFTS,
} KeyType;

typedef struct {
    const char *section, *name; /* NULL at the end of the table */
    KeyType type;
    size_t offset;
    const char *initial;    /* as a user would write it; NULL leaves zero */
    const char *low, *high; /* likewise, for numbers */
    const char *help;
} Key;

enum { KEY_FLAG_SIZE = 48 };

extern const Key config_keys[];

void key_flag(const Key *key, char flag[KEY_FLAG_SIZE]);
/* Stores `text`; a list grows by one. A relative path is taken from `folder` unless that is NULL.
 */
bool key_set(const Key *key, Config *config, const char *text, const char *folder, Error *error);
/* Frees a path or empties a list. */
void key_clear(const Key *key, Config *config);
