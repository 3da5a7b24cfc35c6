#include "analysis/timeline/ops.h"

enum {
    BATCH_SIZE = 1 << 13,

    /* From tensorflow.profiler.MemoryAccessBreakdown. */
    BREAKDOWN_ACCESS = 1,
    ACCESS_SPACE = 2,
    ACCESS_BYTES = 3,
    SPACE_MAIN_MEMORY = 1,
};

/* The plain count of bytes includes those of the on-chip memories, whose bandwidth is far higher. */
static double main_memory_bytes(struct xspace *space)
{
    struct wire accesses = xspace_bytes(space, ROLE_ACCESSES), access;
    struct wire_field field;
    double sum = 0;

    if (!xevent_stat(&space->event, ROLE_ACCESSES))
        return xevent_number(&space->event, ROLE_BYTES_ACCESSED);
    while (wire_next(&accesses, (struct wire_shape){.bytes = FIELD(BREAKDOWN_ACCESS)}, &field, &access)) {
        uint64_t values[ACCESS_BYTES + 1] = {0};

        wire_numbers(access, (struct wire_shape){0}, values, COUNT(values));
        sum += values[ACCESS_SPACE] == SPACE_MAIN_MEMORY ? (double)values[ACCESS_BYTES] : 0;
    }
    return sum;
}

static enum layer layer_of(enum category category)
{
    if (category == CATEGORY_COLLECTIVE)
        return LAYER_COLLECTIVE;
    if (category == CATEGORY_CONTROL)
        return LAYER_CONTROL;
    return category == CATEGORY_COPY || category == CATEGORY_CALLBACK ? LAYER_COPY : LAYER_COMPUTE;
}

static struct op *add_op(struct ops *ops, struct op_key key, const char *name)
{
    struct op *op = NEW(struct op);

    op->key = key;
    op->number = (uint32_t)ops->count;
    op->name = name;
    TABLE_ADD(ops->by_key, op);
    APPEND(ops->all, ops->count) = op;
    return op;
}

struct op *ops_find(struct ops *ops, struct programs *programs, struct program *program, struct xspace *space,
                    const struct name *name)
{
    const struct op_key key = {program, name->hash}, overflow = {NULL, UINT64_MAX};
    struct op *op;

    TABLE_FIND(ops->by_key, &key, op);
    if (op)
        return op;

    const char *text =
        ops->count < OPS_MAX ? texts_keep(&ops->names, name->text[0] ? name->text : "(unnamed)") : NULL;

    if (!text) {
        TABLE_FIND(ops->by_key, &overflow, op);
        return op ? op : add_op(ops, overflow, OPS_OVERFLOW_NAME);
    }
    op = add_op(ops, key, text);
    op->origin = programs_origin(programs, program, space, text);
    op->layer = layer_of(op->origin.category);
    op->first_kernel = space->event.name->hash;
    if (op->origin.category != CATEGORY_CONTROL) { /* a loop's figures repeat those of its body */
        op->flops = MAX(0, xevent_number(&space->event, ROLE_FLOPS));
        op->bytes = MAX(0, main_memory_bytes(space));
    }
    return op;
}

/* An open run's start moves up as runs inside it take their time, so none of it is taken twice. */
static void take_from_outer(struct ops *ops, struct span run)
{
    while (ops->depth > 0 && run.time.end > ops->open[ops->depth - 1].time.end)
        ops->depth--;
    if (ops->depth > 0) {
        struct span *outer = &ops->open[ops->depth - 1];
        const int64_t taken = run.time.end - MAX(run.time.start, outer->time.start);

        if (taken > 0) {
            ops->all[outer->what]->self_ps -= (double)taken;
            outer->time.start = run.time.end;
        }
    }
    if (ops->depth < OPS_MAX_DEPTH)
        ops->open[ops->depth++] = run;
}

static void settle_batch(struct ops *ops)
{
    spans_sort(&ops->batch);
    for (size_t i = 0; i < ops->batch.count; i++)
        take_from_outer(ops, ops->batch.all[i]);
    ops->batch.count = 0;
}

void ops_prolong(struct ops *ops, struct op *op, struct interval time)
{
    op->total_ps += (double)interval_length(time);
    op->self_ps += (double)interval_length(time);
    spans_add_long(&ops->runs, (struct span){time, op->number});
}

void ops_add_run(struct ops *ops, struct op *op, struct interval time)
{
    const struct span run = {time, op->number};

    op->seen = op->count++ == 0 ? time : interval_hull(op->seen, time);
    ops_prolong(ops, op, time);
    if (ops->batch.count == BATCH_SIZE)
        settle_batch(ops);
    APPEND(ops->batch.all, ops->batch.count) = run;
}

void ops_end_line(struct ops *ops)
{
    settle_batch(ops);
    ops->depth = 0;
}

void ops_find_shares(struct ops *ops, struct interval steps, double usual_share)
{
    AUTO_FREE double *kept = memory_new(ops->count, sizeof *kept),
                     *inside = memory_new(ops->count, sizeof *inside);

    for (size_t i = 0; i < ops->runs.count; i++) {
        const struct span *run = &ops->runs.all[i];

        kept[run->what] += (double)interval_length(run->time);
        inside[run->what] += (double)interval_length(interval_overlap(run->time, steps));
    }
    for (size_t i = 0; i < ops->count; i++)
        ops->all[i]->share_in_steps =
            kept[i] > 0.9 * ops->all[i]->total_ps ? inside[i] / kept[i] : usual_share;
    spans_clear(&ops->runs);
}

void ops_clear(struct ops *ops)
{
    TABLE_FREE(ops->by_key);
    free(ops->all);
    texts_clear(&ops->names);
    spans_clear(&ops->runs);
    spans_clear(&ops->batch);
}
