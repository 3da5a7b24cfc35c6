#include "analysis/timeline/open_ops.h"

#define MAX_OPEN_OPS 16384

/* A loop's time is that of its body. */
static void join(struct ops *ops, const struct open_op *start, int64_t done)
{
    const struct interval rest = {start->time, done};

    if (start->op && rest.end > rest.start && start->op->layer != LAYER_CONTROL) {
        ops_prolong(ops, start->op, rest);
        activity_add(&start->device->activity, rest, start->op->layer);
    }
}

static void meet(struct open_ops *open, struct open_op event)
{
    struct open_op *other;

    TABLE_FIND(open->table, &event.key, other);
    if (other) {
        join(open->ops, event.op ? &event : other, event.op ? other->time : event.time);
        HASH_DEL(open->table, other);
        free(other);
    } else if (HASH_COUNT(open->table) < MAX_OPEN_OPS) {
        other = NEW(struct open_op);
        *other = event;
        TABLE_ADD(open->table, other);
    }
}

void open_ops_begin(struct open_ops *open, struct open_op op)
{
    if (open->latest.op)
        meet(open, open->latest);
    open->latest = op;
}

void open_ops_end(struct open_ops *open, uint64_t key, int64_t time)
{
    if (open->latest.op && open->latest.key == key) {
        join(open->ops, &open->latest, time);
        open->latest.op = NULL;
    } else {
        meet(open, (struct open_op){key, time});
    }
}

void open_ops_finish(struct open_ops *open)
{
    open_ops_begin(open, (struct open_op){0});
    TABLE_FREE(open->table);
}
