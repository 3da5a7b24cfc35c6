#include "analysis/passes/op_totals.h"

static struct op_total *add_row(struct op_totals *totals, const struct op_total *op, const char *name)
{
    struct op_total *row = NEW(struct op_total);
    struct texts *texts = &totals->texts;

    *row = (struct op_total){op->key,
                             name,
                             texts_keep(texts, op->program),
                             texts_keep(texts, op->scope),
                             texts_keep(texts, op->source),
                             op->shape,
                             op->category,
                             .argument = texts_keep(texts, op->argument)};
    TABLE_ADD(totals->by_key, row);
    APPEND(totals->rows, totals->count) = row;
    return row;
}

static struct op_total *row_for(struct op_totals *totals, const struct op_total *op)
{
    static const struct op_total overflow = {0};
    struct op_total *row;

    TABLE_FIND(totals->by_key, &op->key, row);
    if (row)
        return row;

    const char *name = totals->count < OPS_MAX ? texts_keep(&totals->texts, op->name) : NULL;

    if (name)
        return add_row(totals, op, name);
    TABLE_FIND(totals->by_key, &overflow.key, row);
    return row ? row : add_row(totals, &overflow, OPS_OVERFLOW_NAME);
}

void op_totals_add(struct op_totals *totals, const struct op_total *op)
{
    struct op_total *row = row_for(totals, op);

    row->lacks_hlo |= op->lacks_hlo;
    row->count += op->count;
    row->self += op->self;
    row->total += op->total;
    row->per_run += op->per_run;
}

void op_totals_clear(struct op_totals *totals)
{
    TABLE_FREE(totals->by_key);
    free(totals->rows);
    texts_clear(&totals->texts);
}

static int largest_first(const void *a, const void *b)
{
    const struct op_total *x = *(struct op_total *const *)a, *y = *(struct op_total *const *)b;

    if (x->self != y->self)
        return ORDER(y->self, x->self);
    return x->name != y->name ? strcmp(x->name, y->name) : ORDER(x->key, y->key);
}

void op_totals_rank(struct op_totals *totals)
{
    SORT(totals->rows, totals->count, largest_first);
}

struct op_totals op_totals_group(const struct op_totals *ops, uint64_t (*key_of)(const struct op_total *))
{
    struct op_totals groups = {0};

    for (size_t i = 0; i < ops->count; i++) {
        struct op_total member = *ops->rows[i];

        member.key = key_of(&member);
        if (member.key != 0)
            op_totals_add(&groups, &member);
    }
    op_totals_rank(&groups);
    return groups;
}
