/* What a worker's end means for one of its clients, judged from the board. */
#pragma once

#include "daemon/common/board.h"

typedef enum {
    END_NONE,
    END_FAULT,
    END_DEADLINE,
    END_CRASH,
    END_KILLED,
    END_CANCELLED,
    END_STUCK, /* the client's deadline passed behind the kernel that had condemned the worker */
} EndKind;

/* Why a worker ends. */
typedef struct {
    uint32_t kind;
    uint64_t client;                /* whose work was late or cancelled */
    char kernels[BATCH_NAMES_SIZE]; /* what that client was running */
    char reason[256];
} End;

typedef struct {
    uint32_t code;     /* the ErrorCode to report if the client lost anything */
    uint8_t in_flight; /* it had work on the device */
    uint8_t suspected;
    char kernels[384]; /* the suspects, as in Batch */
    char message[768];
} Verdict;

void verdict_make(const Board *board, const End *end, uint64_t client, Verdict *verdict);

/* A terminated copy of the names in a lane's oldest unfinished batch. */
void lane_copy_names(const Lane *lane, char names[BATCH_NAMES_SIZE]);
/* Adds a name to a list of newline-ended names, unless it is there or no room is left. */
void names_add(char *names, size_t capacity, Str name);
/* Takes the next name off such a list; false at its end. */
bool names_next(const char **names, Str *name);
