/* A word of `kiln run`'s command line, on its way to the kernel and back. */
#pragma once

#include "client/cli/npy.h"

typedef enum { ARGUMENT_NUMBER, ARGUMENT_BYTES, ARGUMENT_ARRAY, ARGUMENT_NAMED } ArgumentKind;

typedef struct {
    ArgumentKind kind;
    const char *word;
    char *text;           /* a copy of the word, cut into the parts below */
    const char *body;     /* a number's digits, a buffer's name or a file's path */
    const char *out;      /* where the array goes afterwards, or NULL */
    const DataType *type; /* of a number or of a named buffer's elements, or NULL if unknown */
    bool unchecked;       /* `view:` lets the kernel read the bytes as any type */
    Array array;

    /* What argument_upload makes. */
    char value[16];
    kiln_buffer buffer;
    uint64_t size;
} Argument;

/* Reads the word, and the file that it names. */
void argument_parse(Argument *argument, const char *word);
void argument_free(Argument *argument);

/* Checks the argument against its parameter, and puts an array on the device. */
kiln_arg argument_upload(kiln *k, Argument *argument, const Param *param);
/* How many elements the kernel sees in an uploaded array. False if the types leave that open. */
bool argument_count(const Argument *argument, const Param *param, uint64_t *count);
/* Fetches an array that has an `out`, and writes it. The caller closes the file. */
OutputFile argument_save(kiln *k, Argument *argument);
