/* A driver is one route to a job: all that the engine knows of a target. It only starts, stops and reports,
 * and reports through live.h. */
#pragma once

#include "core/model/options.h"
#include "core/model/trace.h"

/* What the engine wants of a driver. It only ever moves down this list. */
enum order {
    ORDER_RUN,
    ORDER_STOP,    /* end the trace now, and keep the data */
    ORDER_CANCEL,  /* end it now; the data is not wanted */
    ORDER_ABANDON, /* wait for the job no longer */
};

struct availability {
    bool connected;
    int64_t expected_until_ms; /* hosts are about to connect, so a trace that is due waits until then */
    const char *own_trace;     /* the id of a trace that the job is taking by itself, or NULL */
};

struct live_trace;

struct driver {
    const char *kind;  /* as /targets shows it */
    const char *route; /* for messages */
    unsigned carries;  /* enum carries */
    bool pathways, cannot_stop;

    /* Each takes the pointer that schedule_new() was given. All but start and pass_order may be NULL. */
    struct availability (*availability)(const void *target);

    /* Adds the hosts that must be on disk before anything reaches the job. */
    void (*enlist)(void *target, struct live_trace *live);

    /* From here on the driver has the trace, until it calls live_on_released(). */
    void (*start)(void *target, struct live_trace *live);
    void (*pass_order)(void *target, struct live_trace *live);

    /* In place of start, for a trace from before a restart. Only agents keep a result for that long. */
    void (*resume)(void *target, struct live_trace *live);
};
