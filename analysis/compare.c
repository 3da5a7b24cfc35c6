#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/analysis.h"
#include "analysis/digest.h"
#include "core/base/json.h"
#include "core/base/text.h"

#define SHOWN_OPS 20

/* One of the two traces. */
struct side {
    const json_t *steps, *ops;
    double device_steps;
    bool has_all_ops;
};

/* An op's time in both; NAN where it is unknown. */
struct change {
    const char *name;
    double ms, base_ms, change_ms;
};

static struct side side_of(const json_t *digest)
{
    const json_t *steps = json_object_get(json_object_get(digest, "summary"), "steps");
    const json_t *ops = json_object_get(digest, "ops");

    return (struct side){json_is_object(steps) ? steps : NULL, ops, json_get_number(digest, "device_steps"),
                         (int64_t)json_array_size(ops) == json_get_integer(digest, "op_count")};
}

static const char *name_of(const json_t *op)
{
    return json_string_value(json_array_get(op, OP_NAME));
}

static const json_t *find_op(const struct side *side, const char *name)
{
    const json_t *op;
    size_t index;

    json_array_foreach(side->ops, index, op) {
        if (text_equal(name_of(op), name))
            return op;
    }
    return NULL;
}

static double op_ms(const struct side *side, const json_t *op, bool per_step)
{
    const double divisor = per_step ? side->device_steps : json_number_value(json_array_get(op, OP_COUNT));

    return divisor > 0 ? json_number_value(json_array_get(op, OP_SELF_MS)) / divisor : 0;
}

static double known_ms(const struct side *side, const char *name, bool per_step)
{
    const json_t *op = find_op(side, name);

    return op ? op_ms(side, op, per_step) : side->has_all_ops ? 0 : NAN;
}

/* An op that was too small to be kept took no longer than the smallest that was. Taking the closest time
 * that this allows never overstates a change. */
static double closest_ms(const struct side *side, double other_ms, bool per_step)
{
    const json_t *smallest = json_array_get(side->ops, json_array_size(side->ops) - 1);

    return per_step ? MIN(other_ms, op_ms(side, smallest, true)) : other_ms;
}

static struct change change_of(const struct side *now, const struct side *base, const char *name,
                               bool per_step)
{
    const double ms = known_ms(now, name, per_step), base_ms = known_ms(base, name, per_step);
    const double after = isnan(ms) ? closest_ms(now, base_ms, per_step) : ms;
    const double before = isnan(base_ms) ? closest_ms(base, ms, per_step) : base_ms;

    return (struct change){name, ms, base_ms, after - before};
}

static int largest_first(const void *a, const void *b)
{
    const struct change *x = a, *y = b;

    if (fabs(x->change_ms) != fabs(y->change_ms))
        return fabs(x->change_ms) > fabs(y->change_ms) ? -1 : 1;
    return strcmp(x->name, y->name);
}

static json_t *ms_or_null(double ms)
{
    return isnan(ms) ? json_null() : digest_ms(ms);
}

static json_t *compare_ops(const struct side *now, const struct side *base, bool per_step)
{
    AUTO_FREE struct change *changes =
        memory_new(json_array_size(now->ops) + json_array_size(base->ops), sizeof *changes);
    json_t *rows = json_array();
    const json_t *op;
    size_t index, count = 0;

    json_array_foreach(now->ops, index, op)
        changes[count++] = change_of(now, base, name_of(op), per_step);
    json_array_foreach(base->ops, index, op) {
        if (!find_op(now, name_of(op)))
            changes[count++] = change_of(now, base, name_of(op), per_step);
    }
    qsort(changes, count, sizeof *changes, largest_first);
    for (const struct change *change = changes; change < changes + MIN(count, SHOWN_OPS); change++)
        json_array_append_new(rows, json_pack("{ss so so so}", "name", change->name, "base_ms",
                                              ms_or_null(change->base_ms), "ms", ms_or_null(change->ms),
                                              "change_ms", digest_ms(change->change_ms)));
    return rows;
}

static json_t *compare_steps(const struct side *now, const struct side *base)
{
    const double ms = json_get_number(now->steps, "median_ms");
    const double base_ms = json_get_number(base->steps, "median_ms");

    return json_pack("{so so so so}", "base_ms", digest_ms(base_ms), "ms", digest_ms(ms), "change_ms",
                     digest_ms(ms - base_ms), "change_percent",
                     base_ms > 0 ? digest_percent(100 * (ms - base_ms) / base_ms) : json_null());
}

static json_t *caveats(const struct side *now, const struct side *base)
{
    const char *source = json_get_text(now->steps, "source");
    const char *base_source = json_get_text(base->steps, "source");
    json_t *warnings = json_array();

    if (!now->steps || !base->steps)
        warning_add(warnings, "no_full_step",
                    "%s whole step, so ops are compared by their mean time per call. Trace for longer, or "
                    "mark steps with jax.profiler.StepTraceAnnotation.",
                    now->steps    ? "The base shows no"
                    : base->steps ? "This trace shows no"
                                  : "Neither trace shows a");
    else if (!text_equal(source, base_source))
        warning_add(warnings, "step_sources_differ",
                    "Steps come from %s here and from %s in the base, which may not time the same work. "
                    "Take both traces with the same options.",
                    source, base_source);
    return warnings;
}

json_t *digest_compare(const json_t *digest, const json_t *base)
{
    const struct side now = side_of(digest), then = side_of(base);
    const bool per_step = now.steps && then.steps;

    return json_pack("{so ss so so}", "step", per_step ? compare_steps(&now, &then) : json_null(), "per",
                     per_step ? "step" : "call", "ops", compare_ops(&now, &then, per_step), "warnings",
                     caveats(&now, &then));
}
