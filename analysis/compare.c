/* Whether a job's mean step differs from a base's by more than noise, and where the difference is. */
#include <ctype.h>
#include <inttypes.h>

#include "analysis/analysis.h"
#include "analysis/digest.h"
#include "analysis/passes/pass.h"
#include "analysis/side.h"

#define SHOWN_ROWS 20

/* A scope's share of the ops' time must grow by both of these to be worth a word. */
#define LEAST_SHARE_POINTS 10
#define LEAST_SHARE_FACTOR 1.5

struct comparison {
    struct side now, base;
    bool is_old; /* release 1.0 stored one of the traces */
    bool per_step;
    struct difference step;
    struct changes work, lines, scopes, host_work;
};

static void comparison_clear(struct comparison *comparison)
{
    side_clear(&comparison->now);
    side_clear(&comparison->base);
    changes_clear(&comparison->work);
    changes_clear(&comparison->lines);
    changes_clear(&comparison->scopes);
    changes_clear(&comparison->host_work);
}

static bool is_of_runs(const struct comparison *comparison)
{
    return json_get_boolean(comparison->now.digest, "of_run");
}

static bool is_significant(const struct comparison *comparison)
{
    return fabs(comparison->step.ms) > comparison->step.noise_ms;
}

/* The change that goes furthest in a direction, among those of one scope if it is given. */
static const struct change *furthest(const struct changes *changes, double direction, const char *scope)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->all[i].change_ms * direction > 0 &&
            (!scope || text_equal(changes->all[i].op->scope, scope)))
            return &changes->all[i];
    return NULL;
}

/* A scope's source is the line that changed most, which need not be its costliest. */
static const char *source_of_scope(const struct comparison *comparison, const struct change *scope)
{
    const struct change *line = furthest(&comparison->lines, scope->change_ms, scope->op->scope);

    return line && line->op->source ? line->op->source : scope->op->source;
}

/* Release 1.1 stored the noise of the median, and not enough of a long trace's steps to find that of the
 * mean. */
static bool lacks_noise(const struct side *side)
{
    return json_object_get(side->digest, "noise_ms") &&
           json_get_integer(json_object_get(json_object_get(side->summary, "steps"), "series"),
                            "steps_per_point") > 1;
}

/* The verdict */

/* The trace's costliest finding, if the base has nothing like it. */
static const json_t *new_finding(const struct comparison *comparison)
{
    const json_t *finding = json_array_get(json_object_get(comparison->now.summary, "findings"), 0);
    const json_t *old = json_find(json_object_get(comparison->base.summary, "findings"), "code",
                                  json_get_text(finding, "code"));

    return json_get_number(finding, "percent") >= json_get_number(old, "percent") + 10 ? finding : NULL;
}

/* A finding's message is its claim, and then its advice. */
static void print_claim(const json_t *finding, struct buffer *out)
{
    const char *message = json_get_text(finding, "message"), *end = message;

    while ((end = strstr(end, ". ")) && !isupper((unsigned char)end[2]))
        end++;
    buffer_print(out, " %.*s", end ? (int)(end + 1 - message) : (int)strlen(message), message);
}

static void print_ops_to_blame(const struct comparison *comparison, double ops_ms, struct buffer *out)
{
    const struct change *scope = furthest(&comparison->scopes, ops_ms, NULL),
                        *line = furthest(&comparison->lines, ops_ms, NULL);
    const struct change *op = furthest(&comparison->work, ops_ms, NULL);
    const char *direction = ops_ms > 0 ? "more" : "less";
    const double least_ms = fabs(ops_ms) / 4;

    if (scope && fabs(scope->change_ms) >= least_ms &&
        (!line || fabs(scope->change_ms) >= fabs(line->change_ms) / 2))
        buffer_print(out, " The largest change is in %s, whose ops take %s %s a step.",
                     PLACE(scope->op->scope, source_of_scope(comparison, scope)),
                     DURATION(fabs(scope->change_ms)), direction);
    else if (line && line->op->source && fabs(line->change_ms) >= least_ms)
        buffer_print(out, " The largest change is in %s, where ops take %s %s a step.",
                     PLACE(line->op->name, line->op->source), DURATION(fabs(line->change_ms)), direction);
    else if (op && fabs(op->change_ms) >= least_ms)
        buffer_print(out, " The largest change is in %s, which takes %s %s a step.",
                     PLACE(op->op->name, op->op->source), DURATION(fabs(op->change_ms)), direction);
    else
        buffer_print(
            out, " The change is spread over many ops, so compare the shapes, the sharding and the devices.");
}

/* The part of the step that changed most in the direction of the whole, or BREAKDOWN_PARTS. */
static size_t find_part(const struct comparison *comparison, double *most_ms)
{
    size_t part = BREAKDOWN_PARTS;

    *most_ms = 0;
    for (size_t i = 0; i < BREAKDOWN_PARTS && comparison->now.has_breakdown && comparison->base.has_breakdown;
         i++) {
        const double ms = comparison->now.parts_ms[i] - comparison->base.parts_ms[i];

        if (ms * comparison->step.ms > *most_ms * comparison->step.ms) {
            part = i;
            *most_ms = ms;
        }
    }
    return part;
}

/* One host's work shows on the others as a wait in collectives. */
static void print_cause(const struct comparison *comparison, struct buffer *out)
{
    const json_t *finding = comparison->step.ms > 0 ? new_finding(comparison) : NULL;
    const struct change *task = furthest(&comparison->host_work, comparison->step.ms, NULL);
    const char *direction = comparison->step.ms > 0 ? "more" : "less";
    double ms;
    const size_t part = find_part(comparison, &ms);
    const bool is_hosts = task && (part == BREAKDOWN_IDLE || part == BREAKDOWN_COLLECTIVE) &&
                          fabs(task->change_ms) >= fabs(ms) / (part == BREAKDOWN_IDLE ? 4 : 2);

    if (is_hosts && !text_equal(json_get_text(finding, "code"), "slow_host"))
        buffer_print(out,
                     " The largest change is on the host, where %s keeps the devices waiting %s %s a step.",
                     PLACE(task->op->name, task->op->source), DURATION(fabs(task->change_ms)), direction);
    else if (finding && part != BREAKDOWN_COMPUTE)
        print_claim(finding, out);
    else if (part == BREAKDOWN_IDLE)
        buffer_print(out, " The devices idle %s %s a step, so the change is on the host.%s",
                     DURATION(fabs(ms)), direction, is_of_runs(comparison) ? "" : " " ADVICE_SHOW_HOST);
    else if (part != BREAKDOWN_PARTS && is_of_runs(comparison))
        buffer_print(out, " The devices work %s %s a step: compare a trace of each to see on what.",
                     DURATION(fabs(ms)), direction);
    else if (part != BREAKDOWN_PARTS)
        print_ops_to_blame(comparison, ms, out);
}

/* In percent of the ops' time. It is NAN for a scope that is too small to be in the summary. */
static double share_of_scope(const struct side *side, const char *name)
{
    const json_t *scope = json_find(json_object_get(side->summary, "scopes"), "name", name);
    double all_ms = 0;

    FOREACH_ITEM(category, json_object_get(side->summary, "categories"))
        all_ms += json_get_number(category, "self_ms");
    return scope ? percent_of(json_get_number(scope, "self_ms"), all_ms) : NAN;
}

/* A busy machine slows all ops alike, so shares can show a change that the noise hides in the step. */
static void print_grown_share(const struct comparison *comparison, struct buffer *out)
{
    const struct change *scope = furthest(&comparison->scopes, 1, NULL);

    if (!scope)
        return;

    const double now = share_of_scope(&comparison->now, scope->op->scope),
                 base = share_of_scope(&comparison->base, scope->op->scope);

    if (now >= base + LEAST_SHARE_POINTS && now >= base * LEAST_SHARE_FACTOR)
        buffer_print(out, " But %s takes %.0f%% of the ops' time, and took %.0f%% in the base.",
                     PLACE(scope->op->scope, source_of_scope(comparison, scope)), now, base);
}

/* A step may be far slower, and the traces still too uneven to prove it. */
static void print_doubtful_change(const struct comparison *comparison, const char *times, struct buffer *out)
{
    if (comparison->step.is_large)
        buffer_print(out, "The %s cannot tell whether a change of %+.0f%% is real",
                     is_of_runs(comparison) ? "runs" : "traces",
                     percent_of(comparison->step.ms, comparison->base.step_ms));
    else
        buffer_print(out, "No significant change");
    buffer_print(out, ": a step %s, with noise of up to %s.", times, DURATION(comparison->step.noise_ms));
    if (new_finding(comparison))
        print_claim(new_finding(comparison), out);
    else
        print_grown_share(comparison, out);
}

static json_t *verdict_to_json(const struct comparison *comparison)
{
    const struct side *now = &comparison->now, *base = &comparison->base;
    AUTO_FREE char *times = text_format("takes %s on average, and took %s in the base",
                                        DURATION(now->step_ms), DURATION(base->step_ms));
    AUTO_BUFFER struct buffer verdict = {0};

    if (is_of_runs(comparison) && (!now->has_steps || !base->has_steps)) {
        buffer_print(
            &verdict,
            "The step times cannot be compared, as a run has no steps. Call pathprof.step() in its loop.");
    } else if (is_of_runs(comparison) && isnan(comparison->step.noise_ms)) {
        buffer_print(&verdict, "A step %s, but the runs are too short to tell a change from noise.", times);
    } else if (!now->has_steps || !base->has_steps) {
        buffer_print(&verdict, "The step times cannot be compared, as %s no whole step. Trace for longer.",
                     now->has_steps    ? "the base shows"
                     : base->has_steps ? "this trace shows"
                                       : "both traces show");
    } else if (isnan(comparison->step.noise_ms) && (lacks_noise(now) || lacks_noise(base))) {
        buffer_print(&verdict, "A step %s, but the noise of a stored summary is not known.", times);
    } else if (isnan(comparison->step.noise_ms)) {
        buffer_print(&verdict,
                     "A step %s, but there are too few steps to tell a change from noise. "
                     "Trace ten steps or more of each.",
                     times);
    } else if (is_significant(comparison)) {
        buffer_print(&verdict, "A step is %.0f%% %s: it %s.",
                     percent_of(fabs(comparison->step.ms), base->step_ms),
                     comparison->step.ms > 0 ? "slower" : "faster", times);
        print_cause(comparison, &verdict);
    } else {
        print_doubtful_change(comparison, times, &verdict);
    }
    return json_text(verdict.data);
}

/* The figures */

static json_t *ms_or_null(double ms)
{
    return isnan(ms) ? json_null() : json_ms(ms);
}

static json_t *change_to_json(const char *name, const char *source, const struct change *change)
{
    return json_pack("{ss ss? so so so}", "name", name, "source", source, "base_ms",
                     ms_or_null(change->base_ms), "ms", ms_or_null(change->ms), "change_ms",
                     json_ms(change->change_ms));
}

static json_t *ops_to_json(const struct changes *changes)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(changes->count, SHOWN_ROWS); i++) {
        const struct stored_op *op = changes->all[i].op;
        json_t *row = change_to_json(op->name, op->source, &changes->all[i]);

        json_object_update_new(row, json_pack("{ss? ss? ss?}", "category", op->category, "scope", op->scope,
                                              "program", op->program));
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *scopes_to_json(const struct comparison *comparison)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(comparison->scopes.count, SHOWN_ROWS); i++) {
        const struct change *scope = &comparison->scopes.all[i];

        json_array_append_new(rows,
                              change_to_json(scope->op->scope, source_of_scope(comparison, scope), scope));
    }
    return rows;
}

static json_t *host_work_to_json(const struct changes *changes)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(changes->count, SHOWN_ROWS); i++)
        json_array_append_new(
            rows, change_to_json(changes->all[i].op->name, changes->all[i].op->source, &changes->all[i]));
    return rows;
}

static json_t *times_to_json(double ms, double base_ms)
{
    return json_pack("{so so so}", "base_ms", json_ms(base_ms), "ms", json_ms(ms), "change_ms",
                     json_ms(ms - base_ms));
}

static json_t *step_to_json(const struct comparison *comparison)
{
    const double base_ms = comparison->base.step_ms;

    if (!comparison->now.has_steps || !comparison->base.has_steps)
        return json_null();

    json_t *step = times_to_json(comparison->now.step_ms, base_ms);

    json_object_set_new(step, "change_percent",
                        base_ms > 0 ? json_percent(percent_of(comparison->step.ms, base_ms)) : json_null());
    json_object_set_new(step, "noise_ms", ms_or_null(comparison->step.noise_ms));
    return step;
}

static json_t *worst_to_json(const struct comparison *comparison)
{
    const double ms = comparison->step.worst_ms;

    return isnan(ms) ? json_null() : json_percent(percent_of(ms, comparison->base.step_ms));
}

static json_t *breakdown_to_json(const struct side *now, const struct side *base)
{
    if (!now->has_breakdown || !base->has_breakdown)
        return json_null();

    json_t *breakdown = json_object();

    for (size_t i = 0; i < BREAKDOWN_PARTS; i++)
        json_object_set_new(breakdown, breakdown_parts[i],
                            times_to_json(now->parts_ms[i], base->parts_ms[i]));
    return breakdown;
}

/* Steps from different sources time the same work if they hold as many runs of the main program. Release 1.0
 * did not store that number, so its digests go by the source alone. */
static void warn_of_unlike_steps(const struct comparison *comparison, json_t *warnings)
{
    const struct side *now = &comparison->now, *base = &comparison->base;
    const char *source = json_get_text(json_object_get(now->summary, "steps"), "source"),
               *base_source = json_get_text(json_object_get(base->summary, "steps"), "source");
    const int64_t runs = json_get_integer(now->digest, "runs_per_step"),
                  base_runs = json_get_integer(base->digest, "runs_per_step");

    if (comparison->is_old ? text_equal(source, base_source) : runs == base_runs)
        return;
    if (text_equal(source, base_source))
        warning_add(warnings, "step_sources_differ",
                    "A step has %" PRId64 " run%s of the main program here and %" PRId64 " in the base, "
                    "so the two may not time the same work.",
                    runs, PLURAL(runs), base_runs);
    else
        warning_add(warnings, "step_sources_differ",
                    "Steps come from %s here and from %s in the base, which may not time the same work. "
                    "Take both traces with the same options.",
                    source, base_source);
}

static json_t *caveats(const struct comparison *comparison)
{
    const struct side *now = &comparison->now, *base = &comparison->base;
    json_t *warnings = json_array();

    if (!now->has_steps || !base->has_steps)
        warning_add(warnings, "no_full_step",
                    "%s whole step, so ops are compared by their mean time per call. Trace for longer, or "
                    "mark steps with jax.profiler.StepTraceAnnotation.",
                    now->has_steps    ? "The base shows no"
                    : base->has_steps ? "This trace shows no"
                                      : "Neither trace shows a");
    else
        warn_of_unlike_steps(comparison, warnings);
    if (digest_is_old(now->digest) != digest_is_old(base->digest))
        warning_add(warnings, "summary_outdated",
                    "Release 1.0 summarised %s, and timed steps differently. POST /traces/{id}/summary reads "
                    "its files again.",
                    digest_is_old(now->digest) ? "this trace" : "the base");
    else if (!comparison->is_old && (lacks_noise(now) || lacks_noise(base)))
        warning_add(warnings, "summary_outdated",
                    "Release 1.1 summarised %s, and did not keep the noise of its mean step. POST "
                    "/traces/{id}/summary "
                    "reads its files again.",
                    lacks_noise(now) ? "this trace" : "the base");
    return warnings;
}

static bool has_op_steps(const struct side *side)
{
    return side->has_breakdown || side->work.count == 0;
}

static bool knows_host_work(const struct side *side)
{
    return json_object_get(side->digest, "host_work") != NULL;
}

json_t *digests_compare(const json_t *digests, const json_t *bases)
{
    const bool is_old = digest_is_old(json_array_get(digests, 0)) || digest_is_old(json_array_get(bases, 0));
    AUTO(comparison_clear) struct comparison all = {side_of(digests, is_old), side_of(bases, is_old), is_old};

    /* A trace whose steps are on a host without devices has no time per step for its ops. */
    all.per_step = all.now.has_steps && all.base.has_steps &&
                   (is_old || (has_op_steps(&all.now) && has_op_steps(&all.base)));
    all.step = sides_difference(&all.now, &all.base);
    all.work = changes_find(&all.now.work, &all.base.work, is_old ? same_name : same_work, all.per_step);
    if (all.per_step && !is_old) {
        all.lines = changes_find(&all.now.lines, &all.base.lines, same_line, true);
        all.scopes = changes_find(&all.now.scopes, &all.base.scopes, same_scope, true);
    }
    if (knows_host_work(&all.now) && knows_host_work(&all.base))
        all.host_work = changes_find(&all.now.host_work, &all.base.host_work, same_task, true);
    return json_pack("{so so so so s{sI sI} ss so so so so so}", "verdict",
                     is_old ? json_null() : verdict_to_json(&all), "significant",
                     is_old ? json_null() : json_boolean(is_significant(&all)), "step", step_to_json(&all),
                     "worst_percent", worst_to_json(&all), "runs", "base", (json_int_t)all.base.count, "new",
                     (json_int_t)all.now.count, "per", all.per_step ? "step" : "call", "breakdown",
                     breakdown_to_json(&all.now, &all.base), "idle", host_work_to_json(&all.host_work),
                     "scopes", is_old ? json_null() : scopes_to_json(&all), "ops", ops_to_json(&all.work),
                     "warnings", caveats(&all));
}

json_t *digest_compare(const json_t *digest, const json_t *base)
{
    json_auto_t *digests = json_pack("[O]", digest), *bases = json_pack("[O]", base);

    return digests_compare(digests, bases);
}
