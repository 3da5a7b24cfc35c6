/* The largest groups of ops, as a digest keeps them for comparisons:
 *
 *   texts   the strings that the rows refer to by place, since most share a few
 *   rows    [name, scope, source, program, category, shape, ms a step, ms a call], with null for no text
 *   whole   whether no group is left out */
#pragma once

#include <jansson.h>

#include "analysis/passes/op_totals.h"

struct stored_op {
    const char *name, *scope, *source, *program, *category;
    uint32_t shape;
    double step_ms; /* on the average device */
    double call_ms;
};

/* Its strings are the digest's. */
struct stored_ops {
    struct stored_op *all;
    size_t count;
    bool is_whole;
};

/* The groups are ranked. The factor turns a group's time per run into its time per step. */
json_t *stored_ops_to_json(const struct op_totals *groups, double per_step);
struct stored_ops stored_ops_from_json(const json_t *json);
void stored_ops_clear(struct stored_ops *ops);

/* How much of its name tells an op without a source from others: not the number, if its shape is known. */
size_t stored_name_length(const char *name, uint32_t shape);
