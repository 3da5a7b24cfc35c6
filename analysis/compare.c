/* Whether a trace's steps differ from a base's by more than noise, and where the difference is. */
#include <ctype.h>
#include <inttypes.h>

#include "analysis/analysis.h"
#include "analysis/changes.h"
#include "analysis/digest.h"
#include "analysis/passes/figures.h"

#define SHOWN_ROWS 20

/* The least change that is significant, however even the steps. A CPU's pace follows its machine's load. */
#define LEAST_PERCENT 2
#define LEAST_PERCENT_ON_CPU 5

/* A scope's share of the ops' time must grow by both of these to be worth a word. */
#define LEAST_SHARE_POINTS 10
#define LEAST_SHARE_FACTOR 1.5

static const char *const parts[] = {"compute", "collective", "copy", "idle"};

/* One of the two traces. */
struct side {
    const json_t *digest, *summary;
    const json_t *steps, *breakdown; /* NULL without steps */
    double step_ms;
    struct stored_ops work, lines, scopes;
};

struct comparison {
    struct side now, base;
    bool is_old; /* release 1.0 stored one of them */
    bool per_step;
    double change_ms, noise_ms; /* the latter is NAN if it is not known */
    struct changes work, lines, scopes;
};

static struct stored_op old_op(const char *name, double self_ms, double count, double device_steps)
{
    return (struct stored_op){name ? name : "", .step_ms = device_steps > 0 ? self_ms / device_steps : 0,
                              .call_ms = count > 0 ? self_ms / count : 0};
}

/* Release 1.0 knew ops only by name, and took their time per step from the whole trace. */
static struct stored_ops ops_by_name(const struct side *side)
{
    const double steps =
        json_get_number(side->steps, "count") * json_get_number(side->summary, "device_count");
    struct stored_ops ops = {0};
    const json_t *op;
    size_t index;

    json_array_foreach(json_object_get(side->digest, "ops"), index, op)
        APPEND(ops.all, ops.count) = old_op(json_string_value(json_array_get(op, OLD_OP_NAME)),
                                            json_number_value(json_array_get(op, OLD_OP_SELF_MS)),
                                            json_number_value(json_array_get(op, OLD_OP_COUNT)),
                                            json_get_number(side->digest, "device_steps"));
    json_array_foreach(json_object_get(side->summary, "top_ops"), index, op)
        APPEND(ops.all, ops.count) = old_op(json_get_text(op, "name"), json_get_number(op, "self_ms"),
                                            json_get_number(op, "count"), steps);
    ops.is_whole = (int64_t)ops.count == json_get_integer(side->digest, "op_count");
    return ops;
}

static struct side side_of(const json_t *digest, bool by_name)
{
    const json_t *summary = json_object_get(digest, "summary"), *steps = json_object_get(summary, "steps");
    const json_t *breakdown = json_object_get(summary, "breakdown");
    struct side side = {digest, summary, json_is_object(steps) ? steps : NULL,
                        text_equal(json_get_text(breakdown, "per"), "step") ? breakdown : NULL,
                        json_get_number(steps, "median_ms")};

    side.work = by_name ? ops_by_name(&side) : stored_ops_from_json(json_object_get(digest, "work"));
    side.lines = stored_ops_from_json(json_object_get(digest, "lines"));
    side.scopes = stored_ops_from_json(json_object_get(digest, "scopes"));
    return side;
}

static void side_clear(struct side *side)
{
    stored_ops_clear(&side->work);
    stored_ops_clear(&side->lines);
    stored_ops_clear(&side->scopes);
}

static void comparison_clear(struct comparison *comparison)
{
    side_clear(&comparison->now);
    side_clear(&comparison->base);
    changes_clear(&comparison->work);
    changes_clear(&comparison->lines);
    changes_clear(&comparison->scopes);
}

static double noise_between(const struct side *now, const struct side *base)
{
    const json_t *own = json_object_get(now->digest, "noise_ms"),
                 *bases = json_object_get(base->digest, "noise_ms");
    const bool on_cpu = json_get_boolean(now->digest, "on_cpu") || json_get_boolean(base->digest, "on_cpu");

    if (!own || !bases)
        return NAN;
    return fmax(hypot(json_number_value(own), json_number_value(bases)),
                base->step_ms * (on_cpu ? LEAST_PERCENT_ON_CPU : LEAST_PERCENT) / 100);
}

static bool is_significant(const struct comparison *comparison)
{
    return fabs(comparison->change_ms) > comparison->noise_ms;
}

static double part_ms(const struct side *side, const char *part)
{
    char key[32];

    TEXT_PRINT(key, "%s_ms", part);
    return json_get_number(side->breakdown, key);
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
                     DURATION(fabs(scope->change_ms) * PS_PER_MS), direction);
    else if (line && line->op->source && fabs(line->change_ms) >= least_ms)
        buffer_print(out, " The largest change is in %s, where ops take %s %s a step.",
                     PLACE(line->op->name, line->op->source), DURATION(fabs(line->change_ms) * PS_PER_MS),
                     direction);
    else if (op && fabs(op->change_ms) >= least_ms)
        buffer_print(out, " The largest change is in %s, which takes %s %s a step.",
                     PLACE(op->op->name, op->op->source), DURATION(fabs(op->change_ms) * PS_PER_MS),
                     direction);
    else
        buffer_print(
            out, " The change is spread over many ops, so compare the shapes, the sharding and the devices.");
}

static void print_cause(const struct comparison *comparison, struct buffer *out)
{
    const json_t *finding = comparison->change_ms > 0 ? new_finding(comparison) : NULL;
    const char *part = NULL;
    double most_ms = 0;

    for (size_t i = 0; i < COUNT(parts) && comparison->now.breakdown && comparison->base.breakdown; i++) {
        const double ms = part_ms(&comparison->now, parts[i]) - part_ms(&comparison->base, parts[i]);

        if (ms * comparison->change_ms > most_ms * comparison->change_ms) {
            part = parts[i];
            most_ms = ms;
        }
    }
    if (finding && !text_equal(part, "compute"))
        print_claim(finding, out);
    else if (text_equal(part, "idle"))
        buffer_print(
            out,
            " The devices idle %s %s a step, so the change is on the host: see the summary of each trace.",
            DURATION(fabs(most_ms) * PS_PER_MS), most_ms > 0 ? "more" : "less");
    else if (part)
        print_ops_to_blame(comparison, most_ms, out);
}

/* In percent of the ops' time. It is NAN for a scope that is too small to be in the summary. */
static double share_of_scope(const struct side *side, const char *name)
{
    const json_t *scope = json_find(json_object_get(side->summary, "scopes"), "name", name), *category;
    double all_ms = 0;
    size_t index;

    json_array_foreach(json_object_get(side->summary, "categories"), index, category)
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

static json_t *verdict_to_json(const struct comparison *comparison)
{
    const struct phrase now = phrase_duration(comparison->now.step_ms * PS_PER_MS),
                        base = phrase_duration(comparison->base.step_ms * PS_PER_MS);
    AUTO_BUFFER struct buffer verdict = {0};

    if (!comparison->now.steps || !comparison->base.steps) {
        buffer_print(&verdict, "The step times cannot be compared, as %s no whole step. Trace for longer.",
                     comparison->now.steps    ? "the base shows"
                     : comparison->base.steps ? "this trace shows"
                                              : "both traces show");
    } else if (isnan(comparison->noise_ms)) {
        buffer_print(&verdict,
                     "A step takes %s, and took %s in the base, but there are too few steps to tell a change "
                     "from noise. "
                     "Trace ten steps or more of each.",
                     now.text, base.text);
    } else if (is_significant(comparison)) {
        buffer_print(&verdict, "A step is %.0f%% %s: it takes %s, and took %s in the base.",
                     percent_of(fabs(comparison->change_ms), comparison->base.step_ms),
                     comparison->change_ms > 0 ? "slower" : "faster", now.text, base.text);
        print_cause(comparison, &verdict);
    } else {
        buffer_print(
            &verdict,
            "No significant change%s: a step takes %s, and took %s in the base, with noise of up to %s.",
            new_finding(comparison) ? " in the usual step" : "", now.text, base.text,
            DURATION(comparison->noise_ms * PS_PER_MS));
        if (new_finding(comparison))
            print_claim(new_finding(comparison), &verdict);
        else
            print_grown_share(comparison, &verdict);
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

static json_t *times_to_json(double ms, double base_ms)
{
    return json_pack("{so so so}", "base_ms", json_ms(base_ms), "ms", json_ms(ms), "change_ms",
                     json_ms(ms - base_ms));
}

static json_t *step_to_json(const struct comparison *comparison)
{
    const double base_ms = comparison->base.step_ms;

    if (!comparison->now.steps || !comparison->base.steps)
        return json_null();

    json_t *step = times_to_json(comparison->now.step_ms, base_ms);

    json_object_set_new(step, "change_percent",
                        base_ms > 0 ? json_percent(percent_of(comparison->change_ms, base_ms)) : json_null());
    json_object_set_new(step, "noise_ms", ms_or_null(comparison->noise_ms));
    return step;
}

static json_t *breakdown_to_json(const struct side *now, const struct side *base)
{
    if (!now->breakdown || !base->breakdown)
        return json_null();

    json_t *breakdown = json_object();

    for (size_t i = 0; i < COUNT(parts); i++)
        json_object_set_new(breakdown, parts[i],
                            times_to_json(part_ms(now, parts[i]), part_ms(base, parts[i])));
    return breakdown;
}

/* Steps from different sources time the same work if they hold as many runs of the main program. Release 1.0
 * did not store that number, so its digests go by the source alone. */
static void warn_of_unlike_steps(const struct comparison *comparison, json_t *warnings)
{
    const struct side *now = &comparison->now, *base = &comparison->base;
    const char *source = json_get_text(now->steps, "source"),
               *base_source = json_get_text(base->steps, "source");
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

    if (!now->steps || !base->steps)
        warning_add(warnings, "no_full_step",
                    "%s whole step, so ops are compared by their mean time per call. Trace for longer, or "
                    "mark steps with jax.profiler.StepTraceAnnotation.",
                    now->steps    ? "The base shows no"
                    : base->steps ? "This trace shows no"
                                  : "Neither trace shows a");
    else
        warn_of_unlike_steps(comparison, warnings);
    if (digest_is_old(now->digest) != digest_is_old(base->digest))
        warning_add(warnings, "summary_outdated",
                    "Release 1.0 summarised %s, and timed steps differently. POST /traces/{id}/summary reads "
                    "its files again.",
                    digest_is_old(now->digest) ? "this trace" : "the base");
    return warnings;
}

json_t *digest_compare(const json_t *digest, const json_t *base)
{
    const bool is_old = digest_is_old(digest) || digest_is_old(base);
    AUTO(comparison_clear) struct comparison all = {side_of(digest, is_old), side_of(base, is_old), is_old};

    /* A trace whose steps are on a host without devices has no time per step for its ops. */
    all.per_step = all.now.steps && all.base.steps &&
                   (is_old || ((all.now.breakdown || all.now.work.count == 0) &&
                               (all.base.breakdown || all.base.work.count == 0)));
    all.change_ms = all.now.step_ms - all.base.step_ms;
    all.noise_ms = noise_between(&all.now, &all.base);
    all.work = changes_find(&all.now.work, &all.base.work, is_old ? same_name : same_work, all.per_step);
    if (all.per_step && !is_old) {
        all.lines = changes_find(&all.now.lines, &all.base.lines, same_line, true);
        all.scopes = changes_find(&all.now.scopes, &all.base.scopes, same_scope, true);
    }
    return json_pack("{so so so ss so so so so}", "verdict", is_old ? json_null() : verdict_to_json(&all),
                     "significant", is_old ? json_null() : json_boolean(is_significant(&all)), "step",
                     step_to_json(&all), "per", all.per_step ? "step" : "call", "breakdown",
                     breakdown_to_json(&all.now, &all.base), "scopes",
                     is_old ? json_null() : scopes_to_json(&all), "ops", ops_to_json(&all.work), "warnings",
                     caveats(&all));
}
