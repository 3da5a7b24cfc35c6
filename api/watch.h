/* Answering with a trace: at once, or with ?wait when it has ended. */
#pragma once

#include "api/handler.h"
#include "capture/engine/submit.h"

/* It must begin the exchange's state. */
struct trace_watch {
    struct receipt receipt; /* its id is the trace's own, once that has been looked up */
    const char *id;
    int status;
    int64_t wait_until_ms; /* or 0 */
    stage *answer;         /* once the wait is over */
    const struct cached_trace *seen;
};

/* Makes the state, of this size, for the trace that the path names, if it names one. */
void *watch_new(struct exchange *exchange, size_t size, callback *clear);

/* AT_HTTP. */
int watch_trace(struct exchange *exchange);

/* These two go on once the engine's changes are on disk; the second with the trace of the receipt. */
int watch_after_commit(struct exchange *exchange);
int watch_new_trace(struct exchange *exchange);

/* The request's Idempotency-Key, or NULL. */
int watch_read_key(struct exchange *exchange, const char **key);
