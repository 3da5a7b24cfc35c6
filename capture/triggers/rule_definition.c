#include "capture/triggers/rule_definition.h"

#include "capture/triggers/budget.h"

enum {
    FILE_BYTES = 1 << 20
};

#define RULE(member) FIELD(struct rule_definition, member)

static const struct field rule_fields[] = {
    {RULE(name), FIELD_NAME, .required = true},          {RULE(trace), FIELD_OBJECT},
    {RULE(every_ms), FIELD_INTEGER, 100, 365 * DAY_MS},  {RULE(slow_step), FIELD_OBJECT},
    {RULE(cooldown_ms), FIELD_INTEGER, 0, 365 * DAY_MS}, {0},
};

static const struct field slow_step_fields[] = {
    {RULE(factor), FIELD_NUMBER, 1, 1000, 1.5},
    {RULE(steps), FIELD_INTEGER, 1, 100, 3},
    {0},
};

struct rule_definition rule_view(const json_t *clean)
{
    struct rule_definition rule;

    fields_view(rule_fields, clean, &rule);
    fields_view(slow_step_fields, rule.slow_step, &rule);
    return rule;
}

static int clean_trace(json_t *rule, struct error *error)
{
    static const char *const only_once[] = {"session_id", "start_timestamp_ms", "start_timestamp_ns"};
    json_t *request = NULL;

    if (options_clean(json_object_get(rule, "trace"), &request, error) < 0)
        return FAIL_IN(error, "trace");
    json_object_set_new(rule, "trace", request);
    for (size_t i = 0; i < COUNT(only_once); i++)
        if (json_object_get(request, only_once[i]))
            return FAIL(error, ERROR_INVALID_REQUEST,
                        "trace: %s fits only one trace, and a rule takes many; leave it out", only_once[i]);
    return 0;
}

static int clean_slow_step(json_t *rule, struct error *error)
{
    json_auto_t *clean = NULL;
    struct rule_definition view;

    if (fields_read(slow_step_fields, json_object_get(rule, "slow_step"), REFUSE_UNKNOWN, &clean, &view,
                    error) < 0)
        return FAIL_IN(error, "slow_step");
    if (view.factor <= 1)
        return FAIL(error, ERROR_INVALID_REQUEST, "slow_step: factor must be over 1, such as 1.5");
    json_object_set_new(rule, "slow_step",
                        json_pack("{sf sI}", "factor", view.factor, "steps", (json_int_t)view.steps));
    if (!json_object_get(rule, "cooldown_ms"))
        json_object_set_new(rule, "cooldown_ms", json_integer(DEFAULT_COOLDOWN_MS));
    return 0;
}

int rule_clean(const json_t *body, json_t **out, struct error *error)
{
    json_auto_t *clean = NULL;
    struct rule_definition rule;

    if (fields_read(rule_fields, body, REFUSE_UNKNOWN, &clean, &rule, error) < 0)
        return -1;
    if (!rule.every_ms == !rule.slow_step)
        return FAIL(error, ERROR_INVALID_REQUEST, "a rule needs either every_ms or slow_step, and not both");
    if (clean_trace(clean, error) < 0 || (rule.slow_step && clean_slow_step(clean, error) < 0))
        return -1;
    *out = TAKE(clean);
    return 0;
}

int rule_read(const struct engine_config *config, const json_t *body, json_t **out, struct error *error)
{
    json_auto_t *rule = NULL;
    struct placement placement;

    if (!json_is_object(body))
        return FAIL(error, ERROR_INVALID_REQUEST, "a rule must be a JSON object");
    if (rule_clean(body, &rule, error) < 0)
        return -1;
    placement_find(config, rule_view(rule).trace, &placement);
    if (placement.error.code) {
        *error = placement.error;
        return FAIL_IN(error, "trace");
    }
    *out = TAKE(rule);
    return 0;
}

int rule_read_file(const struct engine_config *config, const char *path, json_t *definitions,
                   struct error *error)
{
    AUTO_FREE char *text = NULL;
    json_error_t problem;
    size_t index;
    json_t *body;

    if (text_from_file(path, FILE_BYTES, &text, error) < 0)
        return -1;

    json_auto_t *json = json_loads(*text ? text : "[]", JSON_REJECT_DUPLICATES, &problem);
    const json_t *list = json_is_object(json) ? json_object_get(json, "rules") : json;

    if (!json)
        return FAIL(error, ERROR_INVALID_JSON, "line %d: %s", problem.line, problem.text);
    if (!json_is_array(list))
        return FAIL(error, ERROR_INVALID_REQUEST, "it must hold an array of rules, or {\"rules\": [...]}");
    json_array_foreach(list, index, body) {
        json_auto_t *definition = NULL;

        if (rule_read(config, body, &definition, error) < 0)
            return FAIL_IN(error, "rule %zu", index + 1);
        if (json_object_get(definitions, json_get_text(definition, "name")))
            return FAIL(error, ERROR_INVALID_REQUEST, "two rules are named %s",
                        json_get_text(definition, "name"));
        json_object_set(definitions, json_get_text(definition, "name"), definition);
    }
    return 0;
}
