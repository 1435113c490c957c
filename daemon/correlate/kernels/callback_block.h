/* Shared by the host and a client's callback source, whose own names it must not take. */
#ifndef KILN_CALLBACK_BLOCK_H
#define KILN_CALLBACK_BLOCK_H

enum { KILN_PARAMS_MAX = 4096 };

/* What a callback works on in one run of a plan. */
typedef struct __attribute__((aligned(16))) {
    unsigned long long data;    /* the address that the client's function is given */
    unsigned long long first;   /* the client's offset of the run's first sample */
    unsigned long long samples; /* any after these only pad the batch */
    char params[KILN_PARAMS_MAX] __attribute__((aligned(16)));
} KilnBlock;

#endif
