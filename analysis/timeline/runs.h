/* When each program ran on one device. A TPU says so on a line of its own, and a CPU's ops carry their
 * run's id. A GPU's say neither, so there a run starts each time that one chosen op, the anchor, does. */
#pragma once

#include "analysis/timeline/ops.h"

/* Starts as {0}: add, seal, then read the list. */
struct runs {
    unsigned thrift; /* set this first, to divide its limits by 2^thrift */

    /* In order; a span's `what` is the program's number. If it overflowed, it holds the earliest. */
    struct spans list;

    /* Until it is sealed. */
    int64_t horizon;        /* after an overflow, later runs are left out */
    struct spans sightings; /* of the ops that may be anchors; `what` is the op's number */
    struct program_runs {
        const struct op *anchor;
        double busy_ps;
        int64_t end;
    } * programs; /* by number */
    size_t program_count;
};

void runs_add(struct runs *runs, const struct program *program, struct interval time);

/* An op of the run with this id. */
void runs_add_part(struct runs *runs, const struct program *program, uint64_t id, struct interval time);

/* A kernel of an op whose run is not known. */
void runs_add_kernel(struct runs *runs, const struct ops *ops, const struct op *op, uint64_t kernel,
                     struct interval time);

/* Also tells the device's activity when a program was running, if that is known. */
void runs_seal(struct runs *runs, const struct ops *ops, struct activity *activity);
void runs_clear(struct runs *runs);
