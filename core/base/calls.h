/* A first-in, first-out list of calls to make. Its owner does the locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef void callback(void *context);

/* Starts as {0}. */
struct calls {
    struct call *first, *last;
    size_t count;
};

void calls_add(struct calls *calls, callback *run, void *context);

/* Moves the first call, or all of them, to a list of their own. */
struct calls calls_take_one(struct calls *calls);
struct calls calls_take_all(struct calls *calls);

/* Makes the calls, and frees the list. */
void calls_run(struct calls calls);
