#include "tests/support/random.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static uint64_t seed, state;
static bool seeded;

void random_restart(const char *name) {
    if (!seeded) {
        const char *given = getenv("KILN_TEST_SEED");
        seed = given && *given ? strtoull(given, NULL, 0) : now_ns() ^ (uint64_t)getpid() << 40;
        seeded = true;
        fprintf(stderr, "KILN_TEST_SEED=%" PRIu64 "\n", seed);
    }
    for (state = seed; *name; name++)
        state = (state ^ (unsigned char)*name) * 0x100000001b3;
}

/* SplitMix64. */
uint64_t random_u64(void) {
    if (!seeded)
        random_restart("");
    state += 0x9e3779b97f4a7c15;
    uint64_t mixed = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

uint64_t random_below(uint64_t bound) {
    return bound ? random_u64() % bound : 0;
}

double random_uniform(void) {
    return (double)(random_u64() >> 11) * 0x1p-53;
}

double random_normal(void) {
    double radius = sqrt(-2 * log(1 - random_uniform()));
    return radius * cos(2 * M_PI * random_uniform());
}

void random_fill(void *data, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t bits = random_u64();
        memcpy((char *)data + at, &bits, min_u64(sizeof bits, size - at));
    }
}
