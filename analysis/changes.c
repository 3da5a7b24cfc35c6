/* Ops match by scope, line, category and shape, since the compiler's numbers change with any edit. One with
 * no scope or line goes by its program and name. */
#include "analysis/changes.h"

#include <math.h>

static bool same_text(const char *a, const char *b)
{
    return a == b || text_equal(a, b);
}

/* A job may run from another folder. */
static bool same_source(const char *a, const char *b)
{
    return a && b ? text_equal(basename(a), basename(b)) : a == b;
}

bool same_name(const struct stored_op *a, const struct stored_op *b, bool loosely)
{
    (void)loosely;
    return same_text(a->name, b->name);
}

/* An edit moves the lines below it, and a new batch size changes shapes. So in a loose match either the
 * source or the shape may differ, but not both. */
bool same_work(const struct stored_op *a, const struct stored_op *b, bool loosely)
{
    const bool is_same_source = same_source(a->source, b->source);

    if (!same_text(a->scope, b->scope) || !same_text(a->category, b->category))
        return false;
    if (!a->scope && !(a->source && b->source)) {
        const size_t length = stored_name_length(a->name, a->shape);

        return is_same_source && a->shape == b->shape && same_text(a->program, b->program) &&
               length == stored_name_length(b->name, b->shape) && strncmp(a->name, b->name, length) == 0;
    }
    return loosely ? is_same_source || a->shape == b->shape : is_same_source && a->shape == b->shape;
}

bool same_line(const struct stored_op *a, const struct stored_op *b, bool loosely)
{
    return same_text(a->scope, b->scope) &&
           (loosely ? a->shape == b->shape && same_text(a->category, b->category)
                    : same_source(a->source, b->source));
}

bool same_scope(const struct stored_op *a, const struct stored_op *b, bool loosely)
{
    (void)loosely;
    return same_text(a->scope, b->scope);
}

bool same_task(const struct stored_op *a, const struct stored_op *b, bool loosely)
{
    return same_text(a->name, b->name) && (loosely || same_source(a->source, b->source));
}

static double ms_of(const struct stored_op *op, bool per_step)
{
    return per_step ? op->step_ms : op->call_ms;
}

/* A row that was too small to be stored took no longer than the smallest that was. Taking the closest time
 * that this allows never overstates a change. */
static double closest_ms(const struct stored_ops *side, double other_ms, bool per_step)
{
    if (side->is_whole || side->count == 0)
        return 0;
    return per_step ? fmin(other_ms, side->all[side->count - 1].step_ms) : other_ms;
}

/* Gives a partner from the base to each of the trace's rows that has none yet and fits one. An exact match
 * takes the first row that fits. Of loose matches, the two rows whose times are nearest are paired first. */
static void pair(const struct stored_ops *now, const struct stored_ops *base, op_matcher *same, bool loosely,
                 const struct stored_op **partners, bool *is_taken)
{
    while (now->all && base->all) {
        size_t best_now = 0, best_base = 0;
        double nearest = INFINITY;

        for (size_t i = 0; i < now->count; i++) {
            for (size_t j = 0; !partners[i] && j < base->count; j++) {
                const double a = now->all[i].step_ms, b = base->all[j].step_ms,
                             distance = fabs(a - b) / (a + b + 1e-9);

                if (is_taken[j] || distance >= nearest || !same(&now->all[i], &base->all[j], loosely))
                    continue;
                nearest = loosely ? distance : -1;
                best_now = i;
                best_base = j;
            }
        }
        if (isinf(nearest))
            return;
        partners[best_now] = &base->all[best_base];
        is_taken[best_base] = true;
    }
}

static int largest_first(const void *a, const void *b)
{
    const struct change *x = a, *y = b;

    if (fabs(x->change_ms) != fabs(y->change_ms))
        return ORDER(fabs(y->change_ms), fabs(x->change_ms));
    return strcmp(x->op->name, y->op->name);
}

struct changes changes_find(const struct stored_ops *now, const struct stored_ops *base, op_matcher *same,
                            bool per_step)
{
    const struct stored_op **partners = memory_new(now->count, sizeof(struct stored_op *));
    AUTO_FREE bool *is_taken = memory_new(base->count, sizeof *is_taken);
    struct changes changes = {0};

    pair(now, base, same, false, partners, is_taken);
    pair(now, base, same, true, partners, is_taken);
    for (size_t i = 0; i < now->count; i++) {
        const double ms = ms_of(&now->all[i], per_step);
        const double before = partners[i] ? ms_of(partners[i], per_step) : closest_ms(base, ms, per_step);

        APPEND(changes.all, changes.count) =
            (struct change){&now->all[i], ms, partners[i] || base->is_whole ? before : NAN, ms - before};
    }
    for (size_t i = 0; i < base->count; i++) {
        const double before = ms_of(&base->all[i], per_step);

        if (!is_taken[i])
            APPEND(changes.all, changes.count) = (struct change){
                &base->all[i], now->is_whole ? 0 : NAN, before, closest_ms(now, before, per_step) - before};
    }
    free(partners);
    SORT(changes.all, changes.count, largest_first);
    return changes;
}

void changes_clear(struct changes *changes)
{
    free(TAKE(changes->all));
}
