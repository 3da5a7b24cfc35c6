#include "capture/triggers/rules.h"

#include <stdlib.h>
#include <sys/param.h>

#include "capture/targets/targets.h"
#include "capture/triggers/budget.h"
#include "capture/triggers/rule_definition.h"

enum {
    MOST_RULES = 256,
    RETRY_MS = 10000
};

/* Steps that only dispatch work take microseconds, and their jitter is no slowdown. */
#define LEAST_SLOWDOWN_MS 1.0

struct rule {
    struct engine *engine;
    json_t *record; /* {name, definition, origin, created_at, last_fired_at, last_trace}, as stored */
    struct rule_definition is;
    json_t *last_skip; /* since it last fired */
    struct timer timer;
    int64_t slow_steps; /* in a row */
    TAILQ_ENTRY(rule) link;
};

static int save(struct rule *rule, struct error *error)
{
    rule->engine->rules_changed = true;
    return store_rule_put(rule->engine->store, rule->record, error);
}

static int64_t time_of(const struct rule *rule, const char *key)
{
    return time_from_json(json_object_get(rule->record, key));
}

static json_t *describe_skip(const char *reason, const char *message)
{
    return json_pack("{ss ss so}", "reason", reason, "message", message, "at", time_to_json(clock_wall_ms()));
}

static bool fire(struct rule *rule)
{
    struct engine *engine = rule->engine;
    json_auto_t *labels = json_pack("{ss ss}", "rule", rule->is.name, TRIGGER_LABEL,
                                    rule->is.slow_step ? "slow_step" : TRIGGER_SCHEDULE);
    struct trigger trigger = {rule->is.trace,
                              labels,
                              SOURCE_RULE,
                              NULL,
                              time_of(rule, "last_fired_at"),
                              rule->is.cooldown_ms,
                              rule->is.slow_step != NULL};
    char id[TRACE_ID_SIZE];
    struct error why;
    const enum skip skip =
        target_choose(engine, options_view(rule->is.trace).target, &trigger.target, &why) < 0
            ? SKIP_UNKNOWN_TARGET
            : automatic_start(&trigger, id, &why);

    json_decref(TAKE(rule->last_skip));
    if (skip != SKIP_NONE) {
        engine->metrics.skipped[skip]++;
        rule->last_skip = describe_skip(skip_name(skip), why.message);
        return false;
    }
    json_object_set_new(rule->record, "last_fired_at", time_to_json(clock_wall_ms()));
    json_object_set_new(rule->record, "last_trace", json_string(id));
    save(rule, &why);
    return true;
}

static void on_schedule(void *context)
{
    struct rule *rule = context;
    const int64_t wait_ms = fire(rule) ? rule->is.every_ms : MIN(rule->is.every_ms, RETRY_MS);

    loop_set_timer(rule->engine->loop, &rule->timer, clock_now_ms() + wait_ms, on_schedule, rule);
}

/* Takes the record. */
static struct rule *rule_new(struct engine *engine, json_t *record)
{
    struct rule *rule = NEW(struct rule);

    *rule = (struct rule){engine, record, rule_view(json_object_get(record, "definition"))};
    TAILQ_INSERT_TAIL(&engine->rules, rule, link);
    if (rule->is.every_ms) {
        const int64_t since_ms =
            clock_wall_ms() - MAX(time_of(rule, "last_fired_at"), time_of(rule, "created_at"));

        loop_set_timer(engine->loop, &rule->timer, clock_now_ms() + rule->is.every_ms - MAX(since_ms, 0),
                       on_schedule, rule);
    }
    return rule;
}

static void rule_free(struct rule *rule)
{
    loop_clear_timer(rule->engine->loop, &rule->timer);
    TAILQ_REMOVE(&rule->engine->rules, rule, link);
    json_decref(rule->record);
    json_decref(rule->last_skip);
    free(rule);
}

void rules_free(struct engine *engine)
{
    while (!TAILQ_EMPTY(&engine->rules))
        rule_free(TAILQ_FIRST(&engine->rules));
}

static struct rule *find(const struct engine *engine, const char *name, size_t *passed)
{
    struct rule *rule;

    *passed = 0;
    TAILQ_FOREACH(rule, &engine->rules, link) {
        if (text_equal(rule->is.name, name))
            break;
        ++*passed;
    }
    return rule;
}

static bool is_from_file(const struct rule *rule)
{
    return text_equal(json_get_text(rule->record, "origin"), "file");
}

/* A slow-step rule that is blind never gets as far as a skip, and its owner must still be told. */
static json_t *why_not_fired(const struct rule *rule)
{
    struct target *target = NULL;
    struct error why;

    if (rule->is.slow_step &&
        target_choose(rule->engine, options_view(rule->is.trace).target, &target, &why) < 0)
        return describe_skip(skip_name(SKIP_UNKNOWN_TARGET), why.message);
    if (target && step_times_usual(&target->steps) == 0)
        return describe_skip(
            "no_steps",
            "the job has not reported 20 steps yet; that takes the agent and StepTraceAnnotation");
    return rule->last_skip ? json_deep_copy(rule->last_skip) : json_null();
}

static json_t *rule_to_json(const struct rule *rule)
{
    json_t *json = json_deep_copy(json_object_get(rule->record, "definition"));
    json_t *rest = json_deep_copy(rule->record);

    json_object_del(rest, "definition");
    json_object_update_new(json, rest);
    json_object_set_new(json, "last_skip", why_not_fired(rule));
    return json;
}

json_t *rules_to_json(const struct engine *engine)
{
    json_t *list = json_array();
    const struct rule *rule;

    TAILQ_FOREACH(rule, &engine->rules, link) {
        json_array_append_new(list, rule_to_json(rule));
    }
    return list;
}

static json_t *new_record(json_t *definition, const char *origin)
{
    return json_pack("{ss sO ss so sn sn}", "name", json_get_text(definition, "name"), "definition",
                     definition, "origin", origin, "created_at", time_to_json(clock_wall_ms()),
                     "last_fired_at", "last_trace");
}

int rules_add(struct engine *engine, const json_t *body, json_t **out, struct error *error)
{
    json_auto_t *definition = NULL;
    size_t others;

    if (rule_read(&engine->config, body, &definition, error) < 0)
        return -1;

    struct rule *rule = find(engine, json_get_text(definition, "name"), &others);
    const bool is_new = !rule;

    if (rule && !json_equal(definition, json_object_get(rule->record, "definition")))
        return FAIL(error, ERROR_NAME_TAKEN, "there is another rule named %s; delete it first",
                    rule->is.name);
    if (is_new && others >= MOST_RULES)
        return FAIL(error, ERROR_INVALID_REQUEST, "there are %d rules already, which is the most; delete one",
                    MOST_RULES);
    if (is_new && save(rule = rule_new(engine, new_record(definition, "api")), error) < 0)
        return -1;
    *out = rule_to_json(rule);
    return is_new;
}

int rules_remove(struct engine *engine, const char *name, struct error *error)
{
    size_t passed;
    struct rule *rule = find(engine, name, &passed);

    if (!rule)
        return FAIL(error, ERROR_NOT_FOUND, "there is no rule \"%.80s\"; GET /rules lists them", name);
    if (is_from_file(rule))
        return FAIL(error, ERROR_WRONG_STATE,
                    "rule %s comes from --rules; take it out of that file and restart", name);
    engine->rules_changed = true;
    rule_free(rule);
    return store_rule_delete(engine->store, name, error);
}

static int read_stored(struct engine *engine, struct error *error)
{
    json_auto_t *records = NULL;
    size_t index;
    json_t *record;

    if (store_rules(engine->store, &records, error) < 0)
        return -1;
    rules_free(engine);
    json_array_foreach(records, index, record) {
        rule_new(engine, json_incref(record));
    }
    return 0;
}

void rules_settle(struct engine *engine, bool committed)
{
    struct error ignored;

    if (engine->rules_changed && !committed)
        read_stored(engine, &ignored);
    engine->rules_changed = false;
}

/* A rule that stays in the file keeps its history, and so its cooldown. */
static int store_file_rules(struct engine *engine, json_t *definitions, struct error *error)
{
    const struct rule *rule;
    const char *name;
    json_t *definition;
    size_t passed;

    TAILQ_FOREACH(rule, &engine->rules, link) {
        if (is_from_file(rule) && store_rule_delete(engine->store, rule->is.name, error) < 0)
            return -1;
    }
    json_object_foreach(definitions, name, definition) {
        json_auto_t *record =
            (rule = find(engine, name, &passed)) ? json_copy(rule->record) : new_record(definition, "");

        json_object_set(record, "definition", definition);
        json_object_set_new(record, "origin", json_string("file"));
        if (store_rule_put(engine->store, record, error) < 0)
            return -1;
    }
    return 0;
}

int rules_load(struct engine *engine, struct error *error)
{
    const char *path = engine->config.rules_file;
    json_auto_t *definitions = json_object();

    if (path && rule_read_file(&engine->config, path, definitions, error) < 0)
        return FAIL_IN(error, "--rules %s", path);
    if (read_stored(engine, error) < 0 || store_file_rules(engine, definitions, error) < 0)
        return -1;
    return read_stored(engine, error);
}

static bool watches(const struct rule *rule, const struct target *target)
{
    const char *name = json_get_text(rule->is.trace, "target");

    return rule->is.slow_step &&
           (*name ? text_equal(name, target->name)
                  : target->engine->target_count == 1 || text_equal(target->name, "default"));
}

bool rules_watch_steps(const struct target *target)
{
    const struct rule *rule;

    TAILQ_FOREACH(rule, &target->engine->rules, link) {
        if (watches(rule, target))
            return true;
    }
    return false;
}

/* Whether these steps make or continue a long enough run of slow ones. */
static bool sees_slowdown(struct rule *rule, const json_t *steps_ms, double usual_ms)
{
    const double limit_ms = MAX(usual_ms * rule->is.factor, usual_ms + LEAST_SLOWDOWN_MS);
    bool seen = false;
    size_t index;
    json_t *step;

    json_array_foreach(steps_ms, index, step) {
        rule->slow_steps = usual_ms > 0 && json_number_value(step) > limit_ms ? rule->slow_steps + 1 : 0;
        seen |= rule->slow_steps >= rule->is.steps;
    }
    return seen;
}

void rules_observe_steps(struct target *target, const json_t *steps_ms)
{
    const double usual_ms = step_times_usual(&target->steps);
    struct rule *rule;
    size_t index;
    json_t *step;

    json_array_foreach(steps_ms, index, step) {
        if (json_number_value(step) > 0 && json_number_value(step) < (double)DAY_MS)
            step_times_add(&target->steps, json_number_value(step));
    }
    TAILQ_FOREACH(rule, &target->engine->rules, link) {
        if (watches(rule, target) && sees_slowdown(rule, steps_ms, usual_ms) && fire(rule))
            rule->slow_steps = 0;
    }
}
