#include "analysis/passes/ops.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"

enum {
    MAX_OPS = 100000,
    OP_NAME_SIZE = 201,
    BATCH_SIZE = 1 << 14,
};

static uint32_t add_op(struct ops *ops, const char *name)
{
    if (!ops->by_name)
        ops->by_name = json_object();
    if (ops->count == ops->capacity) {
        ops->capacity = MAX(64, ops->capacity * 2);
        ops->all = memory_resize(ops->all, ops->capacity, sizeof *ops->all);
    }
    json_object_set_new_nocheck(ops->by_name, name, json_integer((json_int_t)ops->count));
    ops->all[ops->count] = (struct op){json_object_iter_key(json_object_iter_at(ops->by_name, name))};
    return (uint32_t)ops->count++;
}

uint32_t ops_intern(struct ops *ops, const char *name)
{
    char cut[OP_NAME_SIZE];

    if (strlen(name) >= sizeof cut) {
        TEXT_PRINT(cut, "%s", name);
        name = cut;
    }

    const json_t *known = json_object_get(ops->by_name, name);

    if (!known && ops->count >= MAX_OPS) {
        name = "(other ops)";
        known = json_object_get(ops->by_name, name);
    }
    return known ? (uint32_t)json_integer_value(known) : add_op(ops, name);
}

static int outer_first(const void *a, const void *b)
{
    const struct interval *x = &((const struct op_run *)a)->time, *y = &((const struct op_run *)b)->time;

    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    return (x->end < y->end) - (x->end > y->end);
}

/* An open run's start moves up as runs inside it take their time, so none of it is taken twice. */
static void account(struct ops *ops, struct op_run run)
{
    struct op *op = &ops->all[run.op];
    const double duration = (double)(run.time.end - run.time.start);

    while (ops->depth > 0 && run.time.end > ops->open[ops->depth - 1].time.end)
        ops->depth--;
    if (ops->depth > 0) {
        struct op_run *outer = &ops->open[ops->depth - 1];
        const int64_t taken = run.time.end - MAX(run.time.start, outer->time.start);

        if (taken > 0) {
            ops->all[outer->op].self_ps -= (double)taken;
            outer->time.start = run.time.end;
        }
    }
    if (ops->depth < OPS_MAX_DEPTH)
        ops->open[ops->depth++] = run;
    op->self_ps += duration;
    op->total_ps += duration;
    op->count++;
}

/* Profilers sort their lines, but the format does not promise it. */
static void account_batch(struct ops *ops)
{
    if (ops->unsorted)
        qsort(ops->batch, ops->batch_count, sizeof *ops->batch, outer_first);
    for (size_t i = 0; i < ops->batch_count; i++)
        account(ops, ops->batch[i]);
    ops->batch_count = 0;
    ops->unsorted = false;
}

void ops_add_run(struct ops *ops, struct op_run run)
{
    if (!ops->batch)
        ops->batch = memory_resize(NULL, BATCH_SIZE, sizeof *ops->batch);
    if (ops->batch_count == BATCH_SIZE)
        account_batch(ops);
    ops->unsorted |= ops->batch_count > 0 && outer_first(&ops->batch[ops->batch_count - 1], &run) > 0;
    ops->batch[ops->batch_count++] = run;
}

void ops_end_line(struct ops *ops)
{
    account_batch(ops);
    ops->depth = 0;
}

static int largest_first(const void *a, const void *b)
{
    const struct op *x = a, *y = b;

    if (x->self_ps != y->self_ps)
        return x->self_ps > y->self_ps ? -1 : 1;
    return strcmp(x->name, y->name);
}

void ops_rank(struct ops *ops)
{
    if (ops->count > 0)
        qsort(ops->all, ops->count, sizeof *ops->all, largest_first);
}

void ops_clear(struct ops *ops)
{
    json_decref(ops->by_name);
    free(ops->all);
    free(ops->batch);
    *ops = (struct ops){0};
}
