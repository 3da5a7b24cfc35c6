/* Pairs the ops, lines, scopes or host's tasks of two traces, and ranks the changes in their time. */
#pragma once

#include "analysis/passes/stored_ops.h"

struct change {
    const struct stored_op *op; /* the trace's, or the base's if it is gone */
    double ms, base_ms;         /* NAN for one that was too small to be stored */
    double change_ms;           /* if either is NAN, the least change that is certain */
};

struct changes {
    struct change *all; /* the largest first, either way */
    size_t count;
};

/* Whether two rows are the same thing. Those left over are tried again with loosely set. */
typedef bool op_matcher(const struct stored_op *a, const struct stored_op *b, bool loosely);

op_matcher same_name, same_work, same_line, same_scope, same_task;

struct changes changes_find(const struct stored_ops *now, const struct stored_ops *base, op_matcher *same,
                            bool per_step);
void changes_clear(struct changes *changes);
