#include "capture/triggers/rules.h"

#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/live.h"
#include "capture/triggers/rule_definition.h"

enum {
    MOST_RULES = 256,
    RETRY_MS = 10000,
    RECENT_MS = 7000,
};

struct rule {
    struct rules *rules;
    json_t *record; /* {name, definition, origin, created_at, last_fired_at, last_trace}, as stored */
    struct rule_definition is;
    json_t *last_skip; /* since it last fired */
    struct timer timer;
    int64_t seen_ms;       /* the last step that it has looked at */
    double slow_ms;        /* the pace that it last fired for */
    struct firing *firing; /* while a worker looks at its trace's location */
    UT_hash_handle hh;
};

struct rules {
    struct budget *budget;
    struct engine *engine;
    struct rule *first;
    bool uncommitted;
};

struct firing {
    struct rule *rule; /* NULL once the rule is gone */
    const struct engine_config *config;
    json_t *request;
    struct placement placement;
};

static int read_stored(struct rules *rules, struct error *error);
static void schedule_firing(struct rule *rule, int64_t in_ms);

/* A periodic rule whose firing is undone is due again at once. It waits as it does after a skip, or it would
 * fire in every turn of the engine for as long as commits fail. */
static void undo_unless_committed(void *context)
{
    struct rules *rules = context;
    struct error ignored;

    rules->uncommitted = false;
    if (!engine_commit_failure(rules->engine))
        return;
    read_stored(rules, &ignored);
    MAP_FOREACH(rule, rules->first) {
        if (rule->timer.due_ms <= clock_now_ms())
            schedule_firing(rule, MIN(rule->is.every_ms, RETRY_MS));
    }
}

static void note_change(struct rules *rules)
{
    if (!rules->uncommitted)
        engine_after_commit(rules->engine, undo_unless_committed, rules);
    rules->uncommitted = true;
}

static int save(struct rule *rule, struct error *error)
{
    note_change(rule->rules);
    return store_rule_put(engine_store(rule->rules->engine), rule->record, error);
}

/* A rule is meant for one job, so it never moves on to another while its own is away. */
static int choose_target(const struct rule *rule, struct target **out, struct error *why)
{
    const char *name = json_string_value(json_object_get(rule->is.trace, "target"));

    return targets_choose(rule->rules->budget->targets, name, true, out, why);
}

static int64_t time_of(const struct rule *rule, const char *key)
{
    return time_from_json(json_object_get(rule->record, key));
}

static json_t *describe_skip(const char *reason, const char *message)
{
    return json_pack("{ss ss so}", "reason", reason, "message", message, "at", time_to_json(clock_wall_ms()));
}

static void link_to_incident(const struct rule *rule, const struct target *target, const char *id)
{
    struct live_trace *live = live_find(rule->rules->engine, id);

    if (!rule->is.slow_step || !target->health || !live)
        return;
    TEXT_PRINT(live_record(live)->incident, "%s",
               job_link_trace(target->health, id, rule->slow_ms, targets_now_ms(target->targets)));
    live_touch(live);
}

static bool take_trace(struct rule *rule, const struct placement *placement)
{
    json_auto_t *labels = json_pack("{ss ss}", "rule", rule->is.name, TRIGGER_LABEL,
                                    rule->is.slow_step ? "slow_step" : TRIGGER_SCHEDULE);
    struct trigger trigger = {.request = rule->is.trace,
                              .placement = placement,
                              .labels = labels,
                              .source = SOURCE_RULE,
                              .last_fired_ms = time_of(rule, "last_fired_at"),
                              .cooldown_ms = rule->is.cooldown_ms,
                              .compare = rule->is.slow_step != NULL};
    char id[TRACE_ID_SIZE];
    struct error why;
    const enum skip skip = choose_target(rule, &trigger.target, &why) < 0 ? SKIP_UNKNOWN_TARGET
                                                                          : budget_spend(&trigger, id, &why);

    json_decref(TAKE(rule->last_skip));
    if (skip != SKIP_NONE) {
        rule->rules->budget->skipped[skip]++;
        rule->last_skip = describe_skip(skip_name(skip), why.message);
        return false;
    }
    link_to_incident(rule, trigger.target, id);
    json_object_set_new(rule->record, "last_fired_at", time_to_json(clock_wall_ms()));
    json_object_set_new(rule->record, "last_trace", json_string(id));
    save(rule, &why);
    return true;
}

static void fire(void *context);

static void schedule_firing(struct rule *rule, int64_t in_ms)
{
    if (rule->is.every_ms)
        engine_set_timer(rule->rules->engine, &rule->timer, in_ms, fire, rule);
}

static void find_placement(void *context)
{
    struct firing *firing = context;

    placement_find(firing->config, firing->request, &firing->placement);
}

static void finish_firing(void *context)
{
    AUTO_FREE struct firing *firing = context;
    struct rule *rule = firing->rule;

    json_decref(firing->request);
    if (!rule)
        return;

    const bool taken = take_trace(rule, &firing->placement);

    rule->firing = NULL;
    schedule_firing(rule, taken ? rule->is.every_ms : MIN(rule->is.every_ms, RETRY_MS));
}

static void fire(void *context)
{
    struct rule *rule = context;
    struct engine *engine = rule->rules->engine;

    if (rule->firing)
        return;
    rule->firing = NEW(struct firing);
    *rule->firing = (struct firing){rule, engine_config(engine), json_deep_copy(rule->is.trace)};
    if (placement_blocks(rule->is.trace)) {
        engine_work(engine, find_placement, finish_firing, rule->firing);
    } else {
        find_placement(rule->firing);
        finish_firing(rule->firing);
    }
}

/* Takes the record. */
static struct rule *rule_new(struct rules *rules, json_t *record)
{
    struct rule *rule = NEW(struct rule);

    *rule = (struct rule){rules, record, rule_view(json_object_get(record, "definition"))};

    const char *name = json_get_text(record, "name");
    const int64_t since_ms =
        clock_wall_ms() - MAX(time_of(rule, "last_fired_at"), time_of(rule, "created_at"));

    HASH_ADD_KEYPTR(hh, rules->first, name, strlen(name), rule);
    schedule_firing(rule, rule->is.every_ms - MAX(since_ms, 0));
    return rule;
}

static void rule_free(struct rule *rule)
{
    if (rule->firing)
        rule->firing->rule = NULL;
    engine_clear_timer(rule->rules->engine, &rule->timer);
    HASH_DEL(rule->rules->first, rule);
    json_decref(rule->record);
    json_decref(rule->last_skip);
    free(rule);
}

static void forget_all(struct rules *rules)
{
    while (rules->first)
        rule_free(rules->first);
}

void rules_free(struct rules *rules)
{
    if (rules)
        forget_all(rules);
    free(rules);
}

static struct rule *find(const struct rules *rules, const char *name)
{
    struct rule *rule;

    HASH_FIND_STR(rules->first, name, rule);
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

    if (rule->is.slow_step && choose_target(rule, &target, &why) < 0)
        return describe_skip(skip_name(SKIP_UNKNOWN_TARGET), why.message);
    if (target && job_judgement(target->health)->usual_ms == 0)
        return describe_skip("no_steps",
                             "the job has not made enough steps to have a usual pace; that takes the agent");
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

json_t *rules_to_json(const struct rules *rules)
{
    json_t *list = json_array();

    MAP_FOREACH(rule, rules->first) {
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

int rules_add(struct rules *rules, json_t *definition, json_t **out, struct error *error)
{
    struct rule *rule = find(rules, json_get_text(definition, "name"));
    const bool is_new = !rule;

    if (rule && !json_equal(definition, json_object_get(rule->record, "definition")))
        return FAIL(error, ERROR_NAME_TAKEN, "there is another rule named %s; delete it first",
                    rule->is.name);
    if (is_new && HASH_COUNT(rules->first) >= MOST_RULES)
        return FAIL(error, ERROR_INVALID_REQUEST, "there are %d rules already, which is the most; delete one",
                    MOST_RULES);
    if (is_new && save(rule = rule_new(rules, new_record(definition, "api")), error) < 0)
        return -1;
    *out = rule_to_json(rule);
    return is_new;
}

int rules_remove(struct rules *rules, const char *name, struct error *error)
{
    struct rule *rule = find(rules, name);

    if (!rule)
        return FAIL(error, ERROR_NOT_FOUND, "there is no rule \"%.80s\"; GET /rules lists them", name);
    if (is_from_file(rule))
        return FAIL(error, ERROR_WRONG_STATE,
                    "rule %s comes from --rules; take it out of that file and restart", name);
    note_change(rules);
    rule_free(rule);
    return store_rule_delete(engine_store(rules->engine), name, error);
}

static int read_stored(struct rules *rules, struct error *error)
{
    json_auto_t *records = NULL;

    if (store_rules(engine_store(rules->engine), &records, error) < 0)
        return -1;
    forget_all(rules);
    FOREACH_ITEM(record, records) {
        rule_new(rules, json_incref(record));
    }
    return 0;
}

/* A rule that stays in the file keeps its history, and so its cooldown. */
static int store_file_rules(struct rules *rules, json_t *definitions, struct error *error)
{
    MAP_FOREACH(rule, rules->first) {
        if (is_from_file(rule) && store_rule_delete(engine_store(rules->engine), rule->is.name, error) < 0)
            return -1;
    }
    FOREACH_MEMBER(name, definition, definitions) {
        const struct rule *rule = find(rules, name);
        json_auto_t *record = rule ? json_copy(rule->record) : new_record(definition, "");

        json_object_set(record, "definition", definition);
        json_object_set_new(record, "origin", json_string("file"));
        if (store_rule_put(engine_store(rules->engine), record, error) < 0)
            return -1;
    }
    return 0;
}

static bool watches(const struct rule *rule, const struct target *target)
{
    struct target *chosen;
    struct error ignored;

    return rule->is.slow_step && choose_target(rule, &chosen, &ignored) == 0 && chosen == target;
}

static bool any_watches(void *context, const struct target *target)
{
    MAP_FOREACH(rule, ((struct rules *)context)->first) {
        if (watches(rule, target))
            return true;
    }
    return false;
}

static void observe_steps(void *context, struct target *target)
{
    const struct judgement *judgement = job_judgement(target->health);

    MAP_FOREACH(rule, ((struct rules *)context)->first) {
        if (!watches(rule, target))
            continue;

        /* A slowdown that is long over fires no rule, be that new or the service just restarted. */
        const int64_t since_ms = MAX(rule->seen_ms, targets_now_ms(target->targets) - RECENT_MS);
        const double slow_ms = judgement_slow_run(judgement, rule->is.factor, rule->is.steps, since_ms);

        rule->seen_ms = judgement->stepped_ms;
        if (slow_ms > 0) {
            rule->slow_ms = slow_ms;
            fire(rule);
        }
    }
}

static int load(struct rules *rules, struct error *error)
{
    const struct engine_config *config = engine_config(rules->engine);
    json_auto_t *definitions = json_object();

    if (config->rules_file && rule_read_file(config, config->rules_file, definitions, error) < 0)
        return FAIL_IN(error, "--rules %s", config->rules_file);
    if (read_stored(rules, error) < 0 || store_file_rules(rules, definitions, error) < 0 ||
        store_commit(engine_store(rules->engine), error) < 0)
        return -1;
    return read_stored(rules, error);
}

int rules_new(struct budget *budget, struct rules **out, struct error *error)
{
    struct rules *rules = NEW(struct rules);

    *rules = (struct rules){budget, budget->targets->engine};
    if (load(rules, error) < 0) {
        rules_free(rules);
        return -1;
    }
    budget->targets->watcher = (struct step_watcher){any_watches, observe_steps, rules};
    *out = rules;
    return 0;
}
