/* What takes traces with nobody there: rules and alerts. */
#include <string.h>
#include <zlib.h>

#include "api/routes.h"
#include "capture/triggers/alerts.h"
#include "capture/triggers/budget.h"
#include "capture/triggers/rule_definition.h"

static int add_rule(struct exchange *exchange)
{
    json_t *definition = *(json_t **)exchange->state, *rule;
    const int is_new = rules_add(exchange->api->tracing->rules, definition, &rule, &exchange->error);

    if (is_new < 0)
        return -1;
    reply_take_json(exchange, is_new ? 201 : 200, rule);
    return reply_after_commit(exchange);
}

int api_rule_create(struct exchange *exchange)
{
    json_t **definition = exchange_state_new(exchange, sizeof(json_t *), NULL), *body;

    if (exchange_read_body(exchange, &body) < 0 ||
        rule_read(&exchange->api->engine_config, body, definition, &exchange->error) < 0)
        return -1;
    exchange_hold(exchange, *definition);
    return exchange_then(exchange, AT_ENGINE, add_rule);
}

int api_rule_list(struct exchange *exchange)
{
    return reply_take_json(exchange, 200,
                           json_pack("{so}", "rules", rules_to_json(exchange->api->tracing->rules)));
}

int api_rule_delete(struct exchange *exchange)
{
    if (rules_remove(exchange->api->tracing->rules, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

/* The webhooks of Alertmanager and Grafana. Their bodies grow with each release, so unknown keys are
 * ignored. Whatever a retry could not mend is answered with 200. */

struct query {
    int64_t cooldown_ms;
};

static const struct field own_fields[] = {
    {FIELD(struct query, cooldown_ms), FIELD_INTEGER, 0, 30 * DAY_MS, DEFAULT_COOLDOWN_MS},
    {0},
};

/* cooldown_ms is ours, and all else is the trace's. A near miss of that name counts as ours too, so that its
 * refusal can suggest the right one. */
static int read_query(struct exchange *exchange, struct webhook *webhook)
{
    json_auto_t *ours = json_object(), *theirs = json_object(), *clean = NULL;
    json_t *request;
    struct query query;

    FOREACH_MEMBER(name, value, exchange->request.query) {
        json_object_set(text_distance(name, own_fields[0].name) <= 2 ? ours : theirs, name, value);
    }
    if (fields_read(own_fields, ours, REFUSE_UNKNOWN, &clean, &query, &exchange->error) < 0 ||
        options_clean(theirs, &request, &exchange->error) < 0)
        return FAIL_IN(&exchange->error, "the query");
    webhook->request = exchange_hold(exchange, request);
    webhook->cooldown_ms = query.cooldown_ms;
    return access_check_location(exchange, request);
}

/* Senders other than those two may give no fingerprint, but their labels say the same. */
static char *occurrence_of(const json_t *alert)
{
    const char *fingerprint = json_get_text(alert, "fingerprint"), *starts = json_get_text(alert, "startsAt");

    if (*fingerprint)
        return text_format("%.64s/%.64s", fingerprint, starts);

    const json_t *labels = json_object_get(alert, "labels");
    AUTO_FREE char *text = json_is_object(labels) ? json_dumps(labels, JSON_SORT_KEYS) : text_copy("");

    return text_format("%08lx/%.64s", crc32_z(0, (const Bytef *)text, strlen(text)), starts);
}

static int handle_alert(struct exchange *exchange, const struct webhook *webhook, const json_t *body,
                        const json_t *json)
{
    const json_t *labels = json_object_get(json, "labels");
    const char *target = json_get_text(labels, "pathprof_target");
    const char *status = json_get_text(json_object_get(json, "status") ? json : body, "status");
    AUTO_FREE char *occurrence = occurrence_of(json);
    char name[257]; /* as long as a label may be */

    TEXT_PRINT(name, "%s", json_get_text(labels, "alertname"));

    const struct alert alert = {name, *target ? target : NULL, occurrence, text_equal(status, "resolved"),
                                text_equal(name, "TestAlert")};

    return json_is_object(json)
               ? alerts_handle(&exchange->api->tracing->budget, webhook, &alert, &exchange->error)
               : 0;
}

static int take_alerts(struct exchange *exchange)
{
    json_auto_t *traces = json_array(), *skipped = json_array(), *served = json_object();
    struct webhook webhook = *(struct webhook *)exchange->state;
    json_t *body;

    webhook.traces = traces;
    webhook.skipped = skipped;
    webhook.served = served;
    exchange->error = webhook.placement.error;
    if (exchange->error.code || exchange_read_body(exchange, &body) < 0)
        return -1;
    if (!json_is_array(json_object_get(body, "alerts")))
        return FAIL(
            &exchange->error, ERROR_INVALID_REQUEST,
            "the body has no \"alerts\" array; this route takes webhooks, and POST /traces takes requests");
    FOREACH_ITEM(item, json_object_get(body, "alerts")) {
        if (handle_alert(exchange, &webhook, body, item) < 0)
            return -1;
    }
    FOREACH_ITEM(item, traces) {
        document_present(exchange->api, item);
    }
    json_decref(TAKE(exchange->held));
    reply_take_json(exchange, 200, json_pack("{sO sO}", "traces", traces, "skipped", skipped));
    return reply_after_commit(exchange);
}

static int find_placement(struct exchange *exchange)
{
    struct webhook *webhook = exchange->state;

    placement_find(&exchange->api->engine_config, webhook->request, &webhook->placement);
    return exchange_then(exchange, AT_ENGINE, take_alerts);
}

int api_alertmanager(struct exchange *exchange)
{
    struct webhook *webhook = exchange_state_new(exchange, sizeof *webhook, NULL);

    if (read_query(exchange, webhook) < 0)
        return -1;
    return placement_blocks(webhook->request) ? exchange_then(exchange, AT_WORKER, find_placement)
                                              : find_placement(exchange);
}
