/*
 * What the subcommands of `kiln` share. A command is short-lived, so whatever it cannot go on from
 * ends the process, with a message and one of the exit statuses below.
 */
#pragma once

#include <stdio.h>

#include <kiln.h>

#include "proto/message.h"

typedef enum {
    EXIT_OK,
    EXIT_FAILED,    /* a refused request, a wrong result, or a problem that `doctor` found */
    EXIT_USAGE,     /* a bad command line or input file */
    EXIT_NO_DAEMON, /* not running, not allowed, or gone */
    EXIT_COMPILE,
    EXIT_FAULT,    /* a device fault, a deadline or an interruption */
    EXIT_RESOURCE, /* out of memory, a quota or a limit */
} ExitStatus;

/* ---- cli.c: failing, and talking to the daemon ---- */

/* The options that every command takes. */
typedef struct {
    bool json;
    kiln_options connect; /* --socket, --device and --isolated */
} Common;

extern Common common;

_Noreturn void cli_die(ExitStatus status, const char *format, ...) PRINTF_LIKE(2, 3);
void cli_warn(const char *format, ...) PRINTF_LIKE(1, 2);
ExitStatus cli_status_of(kiln_code code);
/* Unless `code` is zero, dies with the connection's error, log and kernels' output. */
void cli_check(kiln *k, kiln_code code);
/* Zeroed memory, never NULL. */
void *cli_alloc(size_t count, size_t size);
void *cli_resize(void *memory, size_t count, size_t size);
/* Text that the caller frees. */
char *cli_format(const char *format, ...) PRINTF_LIKE(1, 2);
/* A whole file, or standard input for "-". The caller frees it; an uncounted NUL follows it. */
char *cli_read_file(const char *path, size_t *size);

kiln *cli_connect(void);
/* The same, to the device that holds the named buffer, if `name` is not NULL. In buffers.c. */
kiln *cli_connect_near(const char *name);
/* For CLEANUP. */
void cli_disconnect(kiln **k);
/* A request without fields, or with those of the open map `fields`, which is freed. */
Value cli_call(kiln *k, const char *method, Pack *fields, Document *result);
/* The statistics, read without a session. They live in `document` and `*k`. */
Value cli_stats(kiln **k, Document *document);
/* The map that answered `k`'s hello. */
Value cli_hello(kiln *k, Document *document);

/* ---- options.c ---- */

typedef struct {
    const char **items; /* ends with NULL, and is NULL while empty */
    size_t count;
} Words;

typedef enum {
    OPTION_FLAG,   /* bool */
    OPTION_TEXT,   /* const char * */
    OPTION_WORDS,  /* Words: the option may repeat */
    OPTION_COUNT,  /* uint64_t, at most UINT32_MAX */
    OPTION_NUMBER, /* double, finite */
    OPTION_TIME,   /* uint64_t milliseconds, from 500ms, 2s or 3min */
} OptionType;

typedef struct {
    const char *name; /* NULL at the end of a table */
    char letter;      /* or 0 */
    OptionType type;
    void *target; /* keeps its value if the option is absent */
    const char *value_name;
    const char *help;
} Option;

typedef struct {
    const char *synopsis; /* after "kiln " */
    const char *description;
    const Option *options; /* may be NULL */
    size_t operands_min, operands_max;
} Usage;

/* Parses a command's words, the first of which is its name, and serves --help. Returns operands. */
Words options_parse(const Usage *usage, int argc, char **argv);
/* Takes the common options in front of a command's name, and returns the index of that name. */
int options_parse_leading(int argc, char **argv);
void options_print_common(void);
void words_add(Words *words, const char *word);
void words_free(Words *words);
/* Each dies, naming `what`, unless all of `text` is such a value. */
uint64_t parse_count(const char *text, const char *what);
double parse_number(const char *text, const char *what);
/* Up to `most` counts, parted by commas or an x; returns how many. */
unsigned parse_counts(const char *text, const char *what, uint64_t *counts, unsigned most);
/* The index of `text` among the choices. */
unsigned parse_choice(const char *text, const char *what, const char *const *choices, size_t count);
/* Capitals count as small letters, as in a file named K.PTX. */
bool text_ends_with(const char *text, const char *ending);

/* ---- print.c: whatever clients wrote stays text ---- */

typedef enum { CELL_PLAIN, CELL_BYTES } CellFormat;

typedef struct {
    const char *key; /* NULL at the end of a table; its capitals are the heading */
    CellFormat format;
} Column;

/* Escapes control characters and invalid UTF-8; with `lines`, newlines and tabs pass. */
void print_text(FILE *file, Str text, bool lines);
/* A log or kernels' output, ended with a newline unless it is empty. */
void print_lines(FILE *file, const char *text);
/* One line of JSON. Numbers that are not finite become null. */
void print_json(Value value);
/* Aligned columns, or CSV, from an array of maps. Fractions get 6 digits, or 9 in CSV. */
void print_table(msgpack_object_array rows, const Column *columns);
void print_csv(msgpack_object_array rows, const Column *columns);
/* Closes the pack's containers and decodes it, for the functions above. */
Value report_finish(Pack *report, Document *document);
/* The same, printed as JSON; frees the pack. */
void report_print_json(Pack *report);
/* Likewise for a pack that is an array of rows. */
void report_print_table(Pack *report, const Column *columns);
/* Adds all of `map` to the pack's open map. */
void pack_entries(Pack *pack, Value map);

/* Lenient, like map_get: what is no map, or no string, is empty. */
static inline msgpack_object_map map_entries(Value map) {
    return map && map->type == MSGPACK_OBJECT_MAP ? map->via.map : (msgpack_object_map){0};
}

static inline Str value_text(Value value) {
    bool text = value && value->type == MSGPACK_OBJECT_STR;
    return text ? (Str){value->via.str.ptr, value->via.str.size} : (Str){"", 0};
}

typedef struct {
    char text[24];
} SizeText;

/* Such as "1.5 GiB". */
SizeText size_text(uint64_t bytes);
/* Draws a bar on standard error if that is a terminal, and erases it once `done` is `total`. */
void print_progress(const char *label, uint64_t done, uint64_t total);

/* ---- The commands. argv[0] is the command's name. ---- */

int status_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int compile_main(int argc, char **argv);
int run_main(int argc, char **argv);
int correlate_main(int argc, char **argv);
int buffers_main(int argc, char **argv);
int cache_main(int argc, char **argv);
int metrics_main(int argc, char **argv);
int load_main(int argc, char **argv);
int under_main(int argc, char **argv);
