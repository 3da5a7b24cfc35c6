#include "capture/triggers/budget.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/submit.h"

const char *skip_name(enum skip skip)
{
    static const char *const names[SKIP_COUNT] = {
        [SKIP_NONE] = "",
        [SKIP_RESOLVED] = "resolved",
        [SKIP_TEST] = "test",
        [SKIP_REPEAT] = "repeat",
        [SKIP_COOLDOWN] = "cooldown",
        [SKIP_AUTO_LIMIT] = "auto_limit",
        [SKIP_TARGET_BUSY] = "target_busy",
        [SKIP_UNKNOWN_TARGET] = "unknown_target",
        [SKIP_TARGET_UNREACHABLE] = "target_unreachable",
        [SKIP_REFUSED] = "refused",
    };

    return names[skip];
}

static void charge(struct engine *engine, const char *target, const char *id, int64_t cost_ms,
                   int64_t lifetime_ms)
{
    AUTO_FREE char *mark = text_format("spent/%s/%s", target, id);

    store_mark_put(engine_store(engine), mark, cost_ms, lifetime_ms, NULL);
}

static int add_up_charges(const struct target *target, int64_t *total_ms, struct error *error)
{
    AUTO_FREE char *group = text_format("spent/%s", target->name);
    json_auto_t *charges = NULL;

    if (store_marks(engine_store(target->targets->engine), group, &charges, error) < 0)
        return -1;
    FOREACH_MEMBER(id, cost_ms, charges) {
        *total_ms += json_integer_value(cost_ms);
    }
    return 0;
}

/* The estimate gives way to the real cost. Stopping and writing slow a job as tracing does, so they count. */
static void charge_real_cost(void *engine, const struct trace *trace, int64_t held_ms)
{
    if (trace->source == SOURCE_ALERT || trace->source == SOURCE_RULE)
        charge(engine, trace->target, trace->id, held_ms, HOUR_MS);
}

void budget_start(struct budget *budget, struct targets *targets)
{
    budget->targets = targets;
    engine_on_release(targets->engine, charge_real_cost, targets->engine);
}

static int64_t estimate_cost_ms(const struct target *target, const struct options *options)
{
    const int64_t longest_ms = engine_config(target->targets->engine)->max_duration_ms;

    if (options->steps)
        return (int64_t)fmin((double)(options->steps + 2) * job_judgement(target->health)->step_ms,
                             (double)longest_ms);
    return options->duration_ms ? MIN(options->duration_ms, longest_ms) : longest_ms;
}

static enum skip check_limits(const struct trigger *trigger, int64_t cost_ms, struct error *why)
{
    const struct target *target = trigger->target;
    const double allowed_ms = engine_config(target->targets->engine)->max_auto_percent / 100 * HOUR_MS;
    const int64_t since_ms = llabs(clock_wall_ms() - trigger->last_fired_ms); /* the clock can be set back */
    int64_t spent_ms = 0;

    if (trigger->last_fired_ms && since_ms < trigger->cooldown_ms) {
        error_set(why, ERROR_NONE, "the cooldown has %.1f s left",
                  (double)(trigger->cooldown_ms - since_ms) / SECOND_MS);
        return SKIP_COOLDOWN;
    }
    if (schedule_state(target->schedule) == TARGET_DISCONNECTED) {
        error_set(why, ERROR_NONE, "the agent of target %s is not connected", target->name);
        return SKIP_TARGET_UNREACHABLE;
    }
    if (schedule_has_trace_from(target->schedule, SOURCE_ALERT) ||
        schedule_has_trace_from(target->schedule, SOURCE_RULE)) {
        error_set(why, ERROR_NONE, "target %s has an automatic trace already", target->name);
        return SKIP_TARGET_BUSY;
    }
    if (add_up_charges(target, &spent_ms, why) < 0)
        return SKIP_REFUSED;
    if (allowed_ms == 0 || (double)(spent_ms + cost_ms) > allowed_ms) {
        error_set(why, ERROR_NONE,
                  "automatic traces took %.1f s of the last hour and this needs %.1f s; --max-auto-percent "
                  "allows %.1f s",
                  (double)spent_ms / SECOND_MS, (double)cost_ms / SECOND_MS, allowed_ms / SECOND_MS);
        return SKIP_AUTO_LIMIT;
    }
    return SKIP_NONE;
}

/* The newest trace that a periodic rule took of the target, or NULL. */
static char *find_baseline(const struct target *target)
{
    json_auto_t *page = NULL;
    const struct history_filter filter = {"succeeded", target->name, "rule",
                                          TRIGGER_LABEL ":" TRIGGER_SCHEDULE, .limit = 1};
    struct error ignored;
    int64_t cursor;

    if (store_history(engine_store(target->targets->engine), &filter, &page, &cursor, &ignored) < 0)
        return NULL;

    const json_t *newest = json_array_get(page, 0);

    return json_get_boolean(json_object_get(newest, "output"), "verified")
               ? text_copy(json_get_text(newest, "id"))
               : NULL;
}

static json_t *make_request(const struct trigger *trigger)
{
    json_t *request = json_deep_copy(trigger->request);
    json_t *labels = json_deep_copy(trigger->labels);

    json_object_update_missing(labels, json_object_get(request, "labels"));
    json_object_set_new(request, "labels", labels);
    json_object_set_new(request, "target", json_string(trigger->target->name));
    return request;
}

enum skip budget_spend(const struct trigger *trigger, char id[TRACE_ID_SIZE], struct error *why)
{
    const struct options options = options_view(trigger->request);
    const int64_t cost_ms = estimate_cost_ms(trigger->target, &options);
    const enum skip skip = check_limits(trigger, cost_ms, why);

    if (skip != SKIP_NONE)
        return skip;

    json_auto_t *request = make_request(trigger);
    AUTO_FREE char *baseline = trigger->compare ? find_baseline(trigger->target) : NULL;
    const struct submission submission = {request, trigger->placement, trigger->source, .baseline = baseline};
    struct receipt receipt = {0};

    if (submit_trace(trigger->target->schedule, &submission, &receipt, why) < 0)
        return why->code == ERROR_TARGET_BUSY ? SKIP_TARGET_BUSY : SKIP_REFUSED;
    charge(trigger->target->targets->engine, trigger->target->name, receipt.id, cost_ms, HOUR_MS + cost_ms);
    text_print(id, TRACE_ID_SIZE, "%s", receipt.id);
    return SKIP_NONE;
}
