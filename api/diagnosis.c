/* The one request: why is this job slow? */
#include "health/diagnosis/diagnosis.h"

#include <sys/param.h>

#include "api/routes.h"
#include "capture/targets/chronicle.h"
#include "capture/triggers/probe.h"
#include "core/base/clock.h"
#include "storage/database/runs.h"

enum {
    MOST_DIAGNOSES = 64,
    MOST_EARLY_MS = 5000,
    LOOK_MS = 500,
    MOST_BASES = 50,
    /* Beyond the trace's length. */
    PATIENCE_MS = 30000,
    PATIENCE_IF_STUCK_MS = 10000,
    PATIENCE_ON_PATHWAYS_MS = 600000,
};

struct asking {
    struct trace_watch watch;
    int64_t early_until_ms;
    bool is_pathways;
    struct diagnosis diagnosis;
};

static void asking_clear(void *state)
{
    diagnosis_clear(&((struct asking *)state)->diagnosis);
}

static int answer(struct exchange *exchange)
{
    return reply_take_json(exchange, 200,
                           json_incref(((struct asking *)exchange->state)->diagnosis.document));
}

/* With the run's newest trace from before the devices slowed, or if they have not, from before this one. */
static json_t *compare_with_earlier(struct store *store, const struct diagnosis *diagnosis,
                                    const json_t *digest)
{
    const struct history_filter filter = {"succeeded", json_get_text(diagnosis->document, "target"),
                                          .limit = MOST_BASES};
    json_auto_t *traces = NULL;
    struct error ignored; /* the diagnosis does without */
    int64_t cursor;

    if (!diagnosis->has_account || store_history(store, &filter, &traces, &cursor, &ignored) < 0)
        return NULL;
    FOREACH_ITEM(trace, traces) {
        json_auto_t *base = NULL, *comparison = NULL;

        if (!json_equal(json_object_get(trace, "run"), json_object_get(diagnosis->document, "run")) ||
            json_equal(json_object_get(trace, "id"), json_object_get(diagnosis->document, "trace")) ||
            store_digest_get(store, json_get_text(trace, "id"), &base, &ignored) <= 0)
            continue;
        comparison = digest_compare(digest, base);
        if (diagnosis_is_base(diagnosis, time_from_json(json_object_get(trace, "started_at")), comparison)) {
            json_object_set(diagnosis->document, "base", json_object_get(trace, "id"));
            return json_incref(comparison);
        }
    }
    return NULL;
}

static struct words why_unread(struct store *store, const char *id)
{
    AUTO_TRACE struct trace *trace = NULL;
    struct error error;

    if (store_trace_get(store, id, &trace, &error) < 0)
        return words_of("%.600s.", error.message);
    if (trace->error.code)
        return words_of("%.600s.", trace->error.message);
    if (trace->state == TRACE_SUCCEEDED)
        return words_of("its files could not be read. %.500s",
                        json_get_text(json_array_get(trace->warnings, 0), "message"));
    return words_of("trace %s is %s%s.", id, trace_state_ended(trace->state) ? "" : "still ",
                    trace_state_name(trace->state));
}

static int add_trace(struct exchange *exchange)
{
    struct asking *asking = exchange->state;
    struct store *store = exchange->api->history;
    json_auto_t *digest = NULL;
    struct error ignored;

    if (store_digest_get(store, asking->watch.id, &digest, &ignored) <= 0) {
        diagnosis_lack_trace(&asking->diagnosis, why_unread(store, asking->watch.id).text);
        return answer(exchange);
    }

    json_auto_t *comparison = compare_with_earlier(store, &asking->diagnosis, digest);

    diagnosis_add_trace(&asking->diagnosis,
                        &(struct evidence){digest, comparison, asking->is_pathways ? PROBE_MOST_WORKERS : 0});
    return answer(exchange);
}

static int after_trace(struct exchange *exchange)
{
    return exchange_then(exchange, AT_HISTORY, add_trace);
}

static int take_trace(struct exchange *exchange, struct target *target)
{
    struct asking *asking = exchange->state;
    struct trace_watch *watch = &asking->watch;
    struct error why = {0};

    if (probe_start(target, asking->diagnosis.trace_ms, watch->receipt.id, &why) < 0) {
        diagnosis_lack_trace(&asking->diagnosis, words_of("%.600s.", why.message).text);
        return answer(exchange);
    }
    json_object_set_new(asking->diagnosis.document, "trace", json_string(watch->receipt.id));
    asking->is_pathways = schedule_driver(target->schedule)->pathways;

    const int64_t patience_ms = asking->diagnosis.open.is_stuck ? PATIENCE_IF_STUCK_MS
                                : asking->is_pathways           ? PATIENCE_ON_PATHWAYS_MS
                                                                : PATIENCE_MS;

    watch->id = watch->receipt.id;
    watch->wait_until_ms =
        MIN(watch->wait_until_ms, clock_now_ms() + asking->diagnosis.trace_ms + patience_ms);
    watch->answer = after_trace;
    return watch_after_commit(exchange);
}

static int look(struct exchange *exchange);

static int look_again(struct exchange *exchange)
{
    struct asking *asking = exchange->state;

    if (!exchange_may_wait(exchange, asking->early_until_ms))
        asking->early_until_ms = 0;
    return exchange_then(exchange, AT_ENGINE, look);
}

static int look(struct exchange *exchange)
{
    struct asking *asking = exchange->state;
    struct target *target;
    json_auto_t *run = NULL;
    struct error ignored; /* the last minute is told without it */

    if (targets_get(exchange->api->targets, exchange->request.params[0], &target, &exchange->error) < 0)
        return -1;
    if (job_judgement(target->health)->open.is_early && asking->early_until_ms)
        return exchange_wait(exchange, "a job's next facts", clock_now_ms() + LOOK_MS, look_again);
    if (chronicle_run(target)) {
        chronicle_update(target);
        store_run_get(engine_store(exchange->api->engine), chronicle_run(target), &run, &ignored);
    }

    json_auto_t *described = target_to_json(target, true);

    asking->diagnosis = diagnosis_of(described, job_judgement(target->health), run);
    return asking->diagnosis.trace_ms ? take_trace(exchange, target) : answer(exchange);
}

int api_target_diagnosis(struct exchange *exchange)
{
    struct asking *asking = watch_new(exchange, sizeof *asking, asking_clear);

    asking->early_until_ms = MIN(asking->watch.wait_until_ms, clock_now_ms() + MOST_EARLY_MS);
    if (exchange_count(exchange, &exchange->api->diagnoses, MOST_DIAGNOSES, "diagnoses") < 0)
        return -1;
    return look_again(exchange);
}
