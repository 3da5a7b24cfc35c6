/* What a device was doing at each moment, from intervals that overlap and come in any order. A moment
 * with several ops counts as compute, else as a collective, else as a copy.
 *
 * It is exact for up to 65,536 separate intervals. Beyond that, so that memory stays fixed, it tests at
 * least 4 million evenly spaced instants, which is right to about 0.05 of a percentage point. */
#pragma once

#include "analysis/timeline/spans.h"

/* Where intervals overlap, the first of these wins. */
enum layer {
    LAYER_COMPUTE,
    LAYER_COLLECTIVE,
    LAYER_COPY,
    LAYER_CONTROL, /* a loop between the ops of its body, which counts as compute */
    LAYER_BARRIER, /* a wait for the other chips, which counts as a collective. It is no op, nor is the next
                    */
    LAYER_RUNNING, /* a program between its ops: the device is idle, but not for want of work */
    LAYER_COUNT,
};

/* The picoseconds that each layer won. */
struct usage {
    double compute, collective, copy, running;
    double barrier; /* a part of collective */
};

/* a + times * b */
static inline struct usage usage_plus(struct usage a, double times, struct usage b)
{
    return (struct usage){a.compute + times * b.compute, a.collective + times * b.collective,
                          a.copy + times * b.copy, a.running + times * b.running,
                          a.barrier + times * b.barrier};
}

static inline double usage_busy(struct usage usage)
{
    return usage.compute + usage.collective + usage.copy;
}

/* Starts as {0}: add every interval, seal it, then ask. */
struct activity {
    unsigned thrift; /* set this first, to divide its limits and its memory by 2^thrift */
    bool has_ops;
    struct interval ops; /* from the first op's start to the last one's end */

    /* Until it is sealed. */
    struct interval whole;
    struct spans exact;
    uint64_t *rings[LAYER_COUNT]; /* one bit for each multiple of 2^shift */
    bool is_sampled;
    unsigned shift;

    /* The usage up to each of some times. Between two of them it grows evenly. */
    struct milestone {
        int64_t time;
        struct usage so_far;
    } * milestones;
    size_t count, last_asked;
};

void activity_add(struct activity *activity, struct interval time, enum layer layer);
void activity_seal(struct activity *activity);

/* Quickest when each question is about a time just after the last one's. */
struct usage activity_during(struct activity *activity, struct interval time);
void activity_clear(struct activity *activity);
