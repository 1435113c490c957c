/* Inputs that are compiled already. Each is checked before NVIDIA's code sees it. */
#pragma once

#include "daemon/compiler/binary/code.h"

typedef enum { INPUT_SOURCE, INPUT_PTX, INPUT_CUBIN, INPUT_FATBIN, INPUT_LTOIR } InputKind;

/* What decides among the contents of a fatbin. */
typedef struct {
    Target target;
    bool relocatable; /* the code will be linked with more */
    bool prefer_ptx, prefer_lto;
} Choice;

/* Tells the kind from the first bytes. */
bool binary_recognize(Str data, InputKind *kind, Error *error);
/* Fills all of `code` but its name. */
bool binary_read(InputKind kind, Str data, const Choice *choice, Code *code, Error *error);
