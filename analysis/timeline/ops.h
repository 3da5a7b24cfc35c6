/* The ops that one process's devices ran, and their time. */
#pragma once

#include "analysis/timeline/activity.h"
#include "analysis/xspace/programs.h"

#define OPS_MAX 100000
#define OPS_MAX_DEPTH 256
#define OPS_OVERFLOW_NAME "(other ops)"

struct op {
    struct op_key {
        struct program *program; /* NULL if unknown */
        uint64_t name_hash;
    } key;
    uint32_t number;     /* its place in the list */
    bool states_program; /* so the program that runs at the time need not be looked for */
    enum layer layer;
    const char *name;
    struct origin origin;
    double flops, bytes;   /* of one run, on a TPU; bytes to and from its main memory */
    uint64_t first_kernel; /* the hash of one of the kernels that it launches */

    uint64_t count;
    double total_ps, self_ps; /* self time leaves out the ops that ran inside it on the same line */
    struct interval seen;     /* from its first run to its last */
    double share_in_steps;    /* of its time; see ops_find_shares() */
    UT_hash_handle hh;
};

/* Starts as {0}. */
struct ops {
    struct op *by_key, **all;
    size_t count;
    struct texts names;
    struct spans runs; /* the longest; a span's `what` is the op's number */

    /* The line being read: its latest runs, and the earlier ones that may still hold others. */
    struct spans batch;
    struct span open[OPS_MAX_DEPTH];
    size_t depth;
};

/* The op with this name, of which the reader's event is a run. Past OPS_MAX, new ones share one op. */
struct op *ops_find(struct ops *ops, struct programs *programs, struct program *program, struct xspace *space,
                    const struct name *name);

void ops_add_run(struct ops *ops, struct op *op, struct interval time);

/* A run went on for this long after its event. */
void ops_prolong(struct ops *ops, struct op *op, struct interval time);
void ops_end_line(struct ops *ops);

/* Sets the share of each op's time that lies within the whole steps. An op whose runs were too many and too
 * short to keep gets the usual share. */
void ops_find_shares(struct ops *ops, struct interval steps, double usual_share);
void ops_clear(struct ops *ops);
