/* An event loop: calls posted from other threads, timers and descriptors. One thread turns it, and
 * only loop_post() may be called from the others. Posted calls run in order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/base/calls.h"
#include "core/base/error.h"

struct loop;

/* Starts as {0}, and must be cleared before it is freed. */
struct timer {
    int64_t due_ms;
    size_t position; /* in the loop's heap, from 1; 0 while not set */
    callback *fire;
    void *context;
};

/* Must outlive the turn in which it is removed. */
struct watch {
    callback *ready;
    void *context;
};

int loop_new(struct loop **out, struct error *error);
void loop_free(struct loop *loop);

/* Waits for something to do, for at most limit_ms (-1 for no limit), and does all that is due. */
void loop_turn(struct loop *loop, int limit_ms);

void loop_post(struct loop *loop, callback *run, void *context);

void loop_set_timer(struct loop *loop, struct timer *timer, int64_t due_ms, callback *fire, void *context);
void loop_clear_timer(struct loop *loop, struct timer *timer);

/* events are epoll's. */
int loop_watch(struct loop *loop, int descriptor, uint32_t events, struct watch *watch);
void loop_unwatch(struct loop *loop, int descriptor);
