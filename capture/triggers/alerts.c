#include "capture/triggers/alerts.h"

#include "capture/engine/live.h"

#define MEMORY_MS (30 * DAY_MS) /* from the last time that an alert was sent */

static enum skip because(enum skip skip, const char *message, struct error *why)
{
    error_set(why, ERROR_NONE, "%s", message);
    return skip;
}

static enum skip start_trace(struct target *target, const struct webhook *webhook, const struct alert *alert,
                             struct error *why)
{
    struct engine *engine = target->targets->engine;
    AUTO_FREE char *mark = text_format("alerted/%s", target->name);
    json_auto_t *labels = json_pack("{so}", "alertname", json_text(alert->name));
    struct trigger trigger = {.request = webhook->request,
                              .placement = &webhook->placement,
                              .labels = labels,
                              .source = SOURCE_ALERT,
                              .target = target,
                              .cooldown_ms = webhook->cooldown_ms,
                              .compare = true};
    char id[TRACE_ID_SIZE];

    if (store_mark_get(engine_store(engine), mark, &trigger.last_fired_ms, why) < 0)
        return SKIP_REFUSED;

    const enum skip skip = budget_spend(&trigger, id, why);

    if (skip == SKIP_NONE) {
        json_auto_t *document = trace_to_json(live_record(live_find(engine, id)));

        json_array_append_new(webhook->traces, json_deep_copy(document));
        json_object_set_new(webhook->served, target->name, json_true());
        store_mark_put(engine_store(engine), mark, clock_wall_ms(), MEMORY_MS, why);
    }
    return skip;
}

/* An alert that got no trace is not remembered, so that a repeat of it still can. */
static enum skip handle_firing(struct target *target, const struct webhook *webhook,
                               const struct alert *alert, struct error *why)
{
    struct store *store = engine_store(target->targets->engine);
    AUTO_FREE char *mark = text_format("alert/%s/%s", target->name, alert->occurrence);
    int64_t value;
    const int seen = store_mark_get(store, mark, &value, why);

    if (seen < 0)
        return SKIP_REFUSED;

    const enum skip skip =
        seen ? because(SKIP_REPEAT, "this alert has had its trace", why)
        : json_object_get(webhook->served, target->name)
            ? because(SKIP_REPEAT, "another alert of this webhook took the target's trace", why)
            : start_trace(target, webhook, alert, why);

    if (skip == SKIP_NONE || skip == SKIP_REPEAT)
        store_mark_put(store, mark, 1, MEMORY_MS, why);
    return skip;
}

int alerts_handle(struct budget *budget, const struct webhook *webhook, const struct alert *alert,
                  struct error *error)
{
    const char *name = alert->target ? alert->target : options_view(webhook->request).target;
    struct target *target = NULL;
    struct error why = {0};
    enum skip skip;

    if (alert->is_test)
        skip = because(SKIP_TEST, "the test notification arrived, and took no trace", &why);
    else if (alert->resolved)
        skip = because(SKIP_RESOLVED, "the alert is resolved", &why);
    else if (targets_choose(budget->targets, name, true, &target, &why) < 0)
        skip = SKIP_UNKNOWN_TARGET;
    else
        skip = handle_firing(target, webhook, alert, &why);
    if (why.code == ERROR_STORAGE || why.code == ERROR_OVERLOADED) {
        *error = why;
        return -1;
    }
    if (skip != SKIP_NONE) {
        budget->skipped[skip]++;
        json_array_append_new(webhook->skipped,
                              json_pack("{ss ss so so}", "reason", skip_name(skip), "message", why.message,
                                        "alertname", json_text(alert->name), "target",
                                        json_text(target ? target->name : name)));
    }
    return 0;
}
