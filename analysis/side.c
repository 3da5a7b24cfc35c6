#include "analysis/side.h"

#include <math.h>

#include "analysis/digest.h"
#include "core/base/text.h"

#define LEAST_RUNS_TO_HALVE 5

/* A CPU's pace follows its machine's load. */
#define LEAST_NOISE_PERCENT 2
#define LEAST_NOISE_PERCENT_ON_CPU 5

const char *const breakdown_parts[BREAKDOWN_PARTS] = {"compute", "collective", "copy", "idle"};

static const json_t *in_summary(const json_t *digest, const char *key)
{
    return json_object_get(json_object_get(digest, "summary"), key);
}

static double step_ms_of(const json_t *digest, bool as_old)
{
    return json_get_number(in_summary(digest, "steps"), as_old ? "median_ms" : "mean_ms");
}

static const json_t *step_breakdown_of(const json_t *digest)
{
    const json_t *shown = in_summary(digest, "breakdown");

    return text_equal(json_get_text(shown, "per"), "step") ? shown
                                                           : json_object_get(digest, "step_breakdown");
}

/* A digest of release 1.1 has only the noise of its median, but up to 120 steps it has them all. */
static struct noise noise_within(const json_t *digest)
{
    const json_t *stored = json_object_get(digest, "noise"), *point;
    const json_t *series = json_object_get(in_summary(digest, "steps"), "series");
    AUTO_FREE double *lengths = NULL;
    size_t count = 0, index;

    if (stored)
        return (struct noise){json_get_number(stored, "margin_ms"), json_get_number(stored, "phase_ms")};
    if (digest_is_old(digest) || json_get_integer(series, "steps_per_point") != 1)
        return (struct noise){NAN};
    json_array_foreach(json_object_get(series, "ms"), index, point)
        APPEND(lengths, count) = json_number_value(point);
    return noise_of_mean(lengths, count);
}

static struct stored_op old_op(const char *name, double self_ms, double count, double device_steps)
{
    return (struct stored_op){name ? name : "", .step_ms = device_steps > 0 ? self_ms / device_steps : 0,
                              .call_ms = count > 0 ? self_ms / count : 0};
}

/* Their time per step is taken from the whole trace. */
static struct stored_ops ops_by_name(const json_t *digest)
{
    const double steps = json_get_number(in_summary(digest, "steps"), "count") *
                         json_number_value(in_summary(digest, "device_count"));
    struct stored_ops ops = {0};
    const json_t *op;
    size_t index;

    json_array_foreach(json_object_get(digest, "ops"), index, op)
        APPEND(ops.all, ops.count) = old_op(json_string_value(json_array_get(op, OLD_OP_NAME)),
                                            json_number_value(json_array_get(op, OLD_OP_SELF_MS)),
                                            json_number_value(json_array_get(op, OLD_OP_COUNT)),
                                            json_get_number(digest, "device_steps"));
    json_array_foreach(in_summary(digest, "top_ops"), index, op)
        APPEND(ops.all, ops.count) = old_op(json_get_text(op, "name"), json_get_number(op, "self_ms"),
                                            json_get_number(op, "count"), steps);
    ops.is_whole = (int64_t)ops.count == json_get_integer(digest, "op_count");
    return ops;
}

static struct stored_ops host_work_of(const json_t *digest)
{
    struct stored_ops tasks = {.is_whole = true};
    const json_t *task;
    size_t index;

    json_array_foreach(json_object_get(digest, "host_work"), index, task)
        APPEND(tasks.all, tasks.count) = (struct stored_op){
            json_get_text(task, "name"), .source = json_string_value(json_object_get(task, "source")),
            .step_ms = json_get_number(task, "ms")};
    return tasks;
}

static int longest_first(const void *a, const void *b)
{
    const struct stored_op *x = a, *y = b;

    return x->step_ms != y->step_ms ? ORDER(y->step_ms, x->step_ms) : strcmp(x->name, y->name);
}

/* Takes one trace's rows. Those of the only trace stay as they are. */
static void add_rows(struct stored_ops *mean, struct stored_ops rows, op_matcher *same, size_t traces)
{
    const size_t earlier = mean->count;

    if (traces == 1) {
        *mean = rows;
        return;
    }
    mean->is_whole = rows.is_whole && (earlier == 0 || mean->is_whole);
    for (const struct stored_op *row = rows.all; row && row < rows.all + rows.count; row++) {
        size_t at = 0;

        while (at < earlier && !same(&mean->all[at], row, false))
            at++;
        if (at == earlier) {
            at = mean->count;
            APPEND(mean->all, mean->count) = *row;
            mean->all[at].step_ms = mean->all[at].call_ms = 0;
        }
        mean->all[at].step_ms += row->step_ms / (double)traces;
        mean->all[at].call_ms += row->call_ms / (double)traces;
    }
    SORT(mean->all, mean->count, longest_first);
    stored_ops_clear(&rows);
}

static void add_trace(struct side *side, const json_t *digest, bool as_old)
{
    const json_t *breakdown = step_breakdown_of(digest);
    char key[32];

    side->has_steps &= json_is_object(in_summary(digest, "steps"));
    side->has_breakdown &= breakdown != NULL;
    side->step_ms += step_ms_of(digest, as_old) / (double)side->count;
    side->phase_ms += noise_within(digest).phase / (double)side->count;
    for (size_t i = 0; i < BREAKDOWN_PARTS; i++) {
        TEXT_PRINT(key, "%s_ms", breakdown_parts[i]);
        side->parts_ms[i] += json_get_number(breakdown, key) / (double)side->count;
    }
    add_rows(&side->work,
             as_old ? ops_by_name(digest) : stored_ops_from_json(json_object_get(digest, "work")),
             as_old ? same_name : same_work, side->count);
    add_rows(&side->lines, stored_ops_from_json(json_object_get(digest, "lines")), same_line, side->count);
    add_rows(&side->scopes, stored_ops_from_json(json_object_get(digest, "scopes")), same_scope, side->count);
    add_rows(&side->host_work, host_work_of(digest), same_task, side->count);
}

struct side side_of(const json_t *digests, bool as_old)
{
    struct side side = {digests, json_array_size(digests), .has_steps = true, .has_breakdown = true};
    const json_t *digest;
    size_t index;

    json_array_foreach(digests, index, digest)
        add_trace(&side, digest, as_old);
    json_array_foreach(digests, index, digest)
        if (!side.digest || fabs(step_ms_of(digest, as_old) - side.step_ms) <
                                fabs(step_ms_of(side.digest, as_old) - side.step_ms))
            side.digest = digest;
    side.summary = json_object_get(side.digest, "summary");
    return side;
}

void side_clear(struct side *side)
{
    stored_ops_clear(&side->work);
    stored_ops_clear(&side->lines);
    stored_ops_clear(&side->scopes);
    stored_ops_clear(&side->host_work);
}

/* Noise */

/* The odds that chance stays within a margin. A change counts if the best of three tests shows it, and runs
 * are added until one does, so each test must be far surer than their result. */
#define LIKELY 0.95
#define SURE 0.995

/* Student's t, both ways. It is the root of the freedom times the tangent of an angle whose density is a
 * power of its cosine. */
static double student(double odds, double freedom)
{
    const double step = 1e-4;
    double area = 0, angle = 0;

    for (int i = 0; i < M_PI / 2 / step; i++)
        area += pow(cos((i + 0.5) * step), freedom - 1);
    area *= odds;
    while (area > 0) {
        area -= pow(cos(angle + step / 2), freedom - 1);
        angle += step;
    }
    return sqrt(freedom) * tan(angle);
}

static double distance_of(const struct side *side, size_t index)
{
    const json_t *digest = json_array_get(side->digests, index);

    return step_ms_of(digest, false) - noise_within(digest).phase - (side->step_ms - side->phase_ms);
}

static double squares_of(const struct side *side)
{
    double squares = 0;

    for (size_t i = 0; i < side->count; i++)
        squares += pow(distance_of(side, i), 2);
    return squares;
}

/* Runs that were taken in turns drift together, and then the differences of the pairs vary less than the runs
 * do. */
static double noise_between(const struct side *now, const struct side *base, double odds)
{
    const double count = (double)now->count, freedom = count + (double)base->count - 2;
    const double pooled = student(odds, freedom) * sqrt((squares_of(now) + squares_of(base)) / freedom *
                                                        (1 / count + 1 / (double)base->count));
    double squares = 0;

    if (now->count != base->count)
        return pooled;
    for (size_t i = 0; i < now->count; i++)
        squares += pow(distance_of(now, i) - distance_of(base, i), 2);
    return fmin(pooled, student(odds, count - 1) * sqrt(squares / (count - 1) / count));
}

static int lower_first(const void *a, const void *b)
{
    return ORDER(*(const double *)a, *(const double *)b);
}

struct faster_half {
    double count, ms, variance; /* of that mean, as in Yuen's test */
};

static struct faster_half faster_half_of(const struct side *side)
{
    AUTO_FREE double *distances = memory_new(side->count, sizeof *distances);
    const size_t kept = (side->count + 1) / 2;
    struct faster_half half = {(double)kept};
    double clipped_mean = 0;

    for (size_t i = 0; i < side->count; i++)
        distances[i] = distance_of(side, i);
    qsort(distances, side->count, sizeof *distances, lower_first);
    for (size_t i = 0; i < side->count; i++) {
        half.ms += i < kept ? distances[i] / half.count : 0;
        clipped_mean += distances[MIN(i, kept - 1)] / (double)side->count;
    }
    for (size_t i = 0; i < side->count; i++)
        half.variance += pow(distances[MIN(i, kept - 1)] - clipped_mean, 2) / (half.count * (half.count - 1));
    return half;
}

/* A machine's other work only ever slows a run, so the faster half of each side varies far less than the
 * whole. It can show that a change is real, but not that there is none: a commit may slow only some runs. */
static double noise_of_faster_halves(const struct side *now, const struct side *base, double ms)
{
    if (MIN(now->count, base->count) < LEAST_RUNS_TO_HALVE)
        return INFINITY;

    const struct faster_half new = faster_half_of(now), old = faster_half_of(base);

    return student(SURE, new.count + old.count - 2) * sqrt(new.variance + old.variance) +
           fmax(copysign(1, ms) * (old.ms - new.ms), 0);
}

struct difference sides_difference(const struct side *now, const struct side *base)
{
    const bool on_cpu = json_get_boolean(now->digest, "on_cpu") || json_get_boolean(base->digest, "on_cpu");
    const double least_ms = base->step_ms * (on_cpu ? LEAST_NOISE_PERCENT_ON_CPU : LEAST_NOISE_PERCENT) / 100;
    const double ms = now->step_ms - base->step_ms, phase_ms = now->phase_ms - base->phase_ms;
    const bool has_runs = now->count + base->count > 2;
    const double margin_ms = has_runs
                                 ? noise_between(now, base, LIKELY)
                                 : hypot(noise_within(now->digest).margin, noise_within(base->digest).margin);

    if (!now->has_steps || !base->has_steps || isnan(margin_ms))
        return (struct difference){ms, NAN, NAN};

    const double floor_ms = least_ms / sqrt((double)MIN(now->count, base->count));
    const double noise_ms = fmax(
        has_runs ? fmin(noise_between(now, base, SURE), noise_of_faster_halves(now, base, ms)) : margin_ms,
        floor_ms);

    /* No traces are free of the least noise, so that is not held against them. */
    return (struct difference){ms, noise_ms + (phase_ms * ms > 0 ? fabs(phase_ms) : 0),
                               ms - phase_ms + fmax(0, margin_ms - least_ms),
                               fmin(fabs(ms), fabs(ms - phase_ms)) > 2 * least_ms};
}
