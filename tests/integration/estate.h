/* One of everything that a client can have, to check after a fault or a move. */
#pragma once

#include "tests/integration/fixture.h"

enum { KEPT = 5 };

typedef struct {
    Client *client;
    kiln_buffer buffers[KEPT];
    uint64_t addresses[KEPT], sizes[KEPT];
    uint32_t seed;
    kiln_stream stream;
    kiln_event event;
    kiln_graph graph;
    void *mapped;
    char name[32];
} Estate;

/* What outlives a fault. */
Estate estate_make(void);
void estate_check(const Estate *estate);

/* What only a move keeps: globals, managed memory, recorded events, settings and waiting output. */
typedef struct {
    Client *client;
    kiln_module module;
    uint32_t counter, seed;
    kiln_buffer managed, pooled;
    kiln_event start, stop;
    double elapsed_ms;
} Belongings;

Belongings belongings_make(Client *client);
/* May be called again after each move. */
void belongings_check(Belongings *belongings);
