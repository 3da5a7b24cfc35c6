/* The whole stacks of a host's threads at one moment. Texts are borrowed, valid UTF-8 and free of control
 * characters, but for those that divide frames. One that was left out is "". */
#pragma once

#include "health/recording/paths.h"

enum {
    MOST_THREADS = 64,
    MOST_FRAMES = 64,
};

/* Where a thread is in the user's code, and what it does there. */
struct place {
    const char *function, *source;
    enum activity activity;
};

enum thread_role {
    THREAD_OTHER,
    THREAD_LOOP,
    THREAD_CHILD,     /* the main thread of a child process */
    THREAD_LATE_FORK, /* the same, of one that was forked after JAX had started */
    THREAD_ROLE_COUNT,
};

extern const char *const thread_role_names[THREAD_ROLE_COUNT];

struct thread {
    const char *name;
    enum thread_role role;
    struct place place;
    const char *frames; /* for each: "u" or "l", the function and the source, parted by tabs or newlines */
};

struct threads {
    size_t count;
    struct thread *all;
    int64_t left_out;
};

static inline bool place_awaits_devices(const struct place *place)
{
    return place->activity == ACTIVITY_DEVICE || place->activity == ACTIVITY_DISPATCH ||
           place->activity == ACTIVITY_OP;
}

static inline bool place_awaits_hosts(const struct place *place)
{
    return place->activity == ACTIVITY_JOIN;
}

#define LINE(place) PLACE((place)->function, (place)->source)
