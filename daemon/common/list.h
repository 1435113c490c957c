/* Intrusive doubly linked lists. A head and an unlinked node both point to themselves. */
#pragma once

#include "proto/base.h"

typedef struct List {
    struct List *next, *previous;
} List;

#define LIST_INIT(head) \
    { &(head), &(head) }

static inline void list_init(List *node) {
    node->next = node->previous = node;
}

static inline bool list_is_empty(const List *head) {
    return head->next == head;
}

static inline void list_remove(List *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Links an unlinked node at the back. */
static inline void list_append(List *head, List *node) {
    *node = (List){head, head->previous};
    head->previous->next = node;
    head->previous = node;
}

static inline void list_prepend(List *head, List *node) {
    list_append(head->next, node);
}

static inline void *list_item(const List *head, List *node, size_t offset) {
    return node == head ? NULL : (char *)node - offset;
}

#define list_first(head, Type, member) \
    ((Type *)list_item(head, (head)->next, offsetof(Type, member)))

/* The body may remove or free `item`, but no other element. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments declare a variable
#define list_for_each(Type, item, head, member)                                                 \
    for (Type *item = list_first(head, Type, member), *item##_next = NULL;                      \
         item && (item##_next = list_item(head, item->member.next, offsetof(Type, member)), 1); \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
