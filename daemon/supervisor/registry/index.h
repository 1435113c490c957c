/* A search tree over objects that have a number. It holds pointers to their `id` members. */
#pragma once

#include <search.h>

#include "proto/base.h"

/* Start it as {0}. */
typedef struct {
    void *root;
} Index;

static inline int index_compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* False if memory runs out or the number is taken. */
static inline bool index_add(Index *index, uint64_t *id) {
    uint64_t **node = tsearch(id, &index->root, index_compare);
    return node && *node == id;
}

static inline void index_remove(Index *index, const uint64_t *id) {
    tdelete(id, &index->root, index_compare);
}

static inline void *index_lookup(const Index *index, uint64_t id, size_t offset) {
    char **node = tfind(&id, &index->root, index_compare);
    return node ? *node - offset : NULL;
}

/* The object with that number, or NULL. */
#define index_find(index, number, Type) ((Type *)index_lookup(index, number, offsetof(Type, id)))
