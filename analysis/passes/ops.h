/* Time by op name, over all devices. An op's self time leaves out the ops that ran inside it. */
#pragma once

#include <jansson.h>

#include "analysis/passes/busy.h"

#define OPS_MAX_DEPTH 256

struct op {
    const char *name;
    double self_ps, total_ps;
    uint64_t count;
};

struct op_run {
    struct interval time;
    uint32_t op;
};

/* Starts as {0}. */
struct ops {
    struct op *all;
    size_t count, capacity;
    json_t *by_name;

    /* The line being read: its latest runs, and the earlier ones that may still hold others. */
    struct op_run *batch;
    size_t batch_count;
    bool unsorted;
    struct op_run open[OPS_MAX_DEPTH];
    size_t depth;
};

/* An op's number, below 2^17. Once there are very many names, new ones share "(other ops)". */
uint32_t ops_intern(struct ops *ops, const char *name);

/* Runs nest only within a line. */
void ops_add_run(struct ops *ops, struct op_run run);
void ops_end_line(struct ops *ops);

/* Puts the largest self time first. Op numbers mean nothing afterwards. */
void ops_rank(struct ops *ops);
void ops_clear(struct ops *ops);
