/* The inside of struct stacks, for the files that group and judge them. */
#pragma once

#include "core/base/map.h"
#include "health/stacks/stacks.h"

struct member {
    json_t *name;
    int64_t index;
};

/* Hosts that have something in common. Starts as {0}. */
struct members {
    struct member *all;
    size_t count;
};

static inline int members_order(const void *a, const void *b)
{
    const struct member *x = a, *y = b;

    return x->index != y->index ? ORDER(x->index, y->index)
                                : strverscmp(json_string_value(x->name), json_string_value(y->name));
}

static inline void members_sort(struct members *members)
{
    SORT(members->all, members->count, members_order);
}

/* The hosts that have a thread with one stack. */
struct stack_group {
    char *key;
    json_t *thread, *frames;
    bool loop, in_users_code;
    struct members hosts;
    UT_hash_handle hh;
};

/* The hosts whose loops are at one place, however they got there. */
struct position {
    struct position_key {
        const char *function, *source;
        int64_t activity;
    } key;
    struct place place;
    struct thread other; /* if it has a name: a thread or child that the first one's loop may wait for */
    struct members hosts;
    UT_hash_handle hh;
};

struct stacks {
    bool stuck, pathways;
    struct paths texts;
    struct stack_group *groups;
    struct position *positions;
    size_t answered, group_bytes;
    int64_t left_out;
    struct members silent, unable;
};
