#include "capture/engine/submit.h"

#include <inttypes.h>

#include "capture/engine/capture.h"
#include "capture/engine/placement.h"
#include "capture/targets/targets.h"
#include "core/model/location.h"
#include "core/model/pathways.h"

#define KEY_LIFETIME_MS DAY_MS

/* Lets a dry run be tried before there is a target. */
static const struct driver any_driver = {.route = "any target", .carries = CARRIES_ALL};

static void translate_for_pathways(const struct engine *engine, const json_t *request, struct trace *trace)
{
    const json_t *raw = json_object_get(request, "profile_request");
    const struct options options = options_view(trace->options);

    trace->profile_request =
        raw ? json_deep_copy(raw) : pathways_request(&options, engine->config.max_duration_ms);
}

static int draft(struct engine *engine, const struct target *target, const struct submission *submission,
                 bool reserve, struct trace **out, struct error *error)
{
    const struct driver *driver = target ? target->driver : &any_driver;
    const json_t *request = submission->request;
    const struct options options = options_view(request);
    AUTO_TRACE struct trace *trace = trace_new(submission->source, target ? target->name : "");
    int64_t start_ms;

    if (request_check(&engine->config, request, error) < 0 ||
        options_fit(request, driver->carries, driver->route, trace->warnings, error) < 0 ||
        options_start_ms(&options, trace->created_ms, &start_ms, error) < 0)
        return -1;
    if (driver->cannot_stop && options.duration_ms == 0)
        return FAIL(error, ERROR_UNSUPPORTED_OPTION,
                    "duration_ms must be over 0 on %s, since nothing could stop the trace", driver->route);
    trace->scheduled_ms = start_ms > trace->created_ms ? start_ms : 0;
    trace->request = json_incref(submission->request);
    trace->labels = options.labels ? json_incref(options.labels) : json_object();
    trace->options = options_effective(request);
    TEXT_PRINT(trace->baseline, "%s", submission->baseline ? submission->baseline : "");
    if (json_get_integer(trace->options, "duration_ms") > engine->config.max_duration_ms)
        json_object_set_new(trace->options, "duration_ms", json_integer(engine->config.max_duration_ms));
    if (driver->pathways && !options.max_num_hosts && !options.profile_request)
        json_object_set_new(trace->options, "max_num_hosts", json_integer(1));
    if (placement_choose(engine, driver, submission, reserve, trace, error) < 0)
        return -1;
    if (reserve ? driver->carries & CARRIES_RAW_REQUEST : location_in_bucket(trace->location))
        translate_for_pathways(engine, request, trace);
    if (target && !target->address)
        json_object_set_new(trace->notes, "backend", json_string(driver->pathways ? "pathways" : "jax"));
    *out = TAKE(trace);
    return 0;
}

int traces_preview(struct engine *engine, const struct submission *submission, struct trace **out,
                   struct error *error)
{
    const char *name = options_view(submission->request).target;
    struct target *target = NULL;

    if ((name || engine->target_count > 0) && target_choose(engine, name, &target, error) < 0)
        return -1;
    return draft(engine, target, submission, false, out, error);
}

/* 1 if the key stands for this request already, 0 if it is new, or -1. */
static int find_repeat(struct engine *engine, const struct submission *submission, struct receipt *receipt,
                       struct error *error)
{
    AUTO_TRACE struct trace *first = NULL;
    const int found = store_trace_by_key(engine->store, submission->idempotency_key,
                                         clock_wall_ms() - KEY_LIFETIME_MS, &first, error);

    if (found <= 0)
        return found;
    if (!json_equal(first->request, submission->request))
        return FAIL(error, ERROR_IDEMPOTENCY_CONFLICT,
                    "this Idempotency-Key was used for trace %s, with another request; use a new key",
                    first->id);
    TEXT_PRINT(receipt->id, "%s", first->id);
    receipt->repeated = true;
    return 1;
}

static int check_room(const struct target *target, const struct trace *trace, struct receipt *receipt,
                      struct error *error)
{
    const struct engine *engine = target->engine;
    const bool asks_to_wait = trace->scheduled_ms || json_get_boolean(trace->request, "queue");
    const bool taken = target_is_taken(target);

    if (engine->winding_down)
        return FAIL(error, ERROR_OVERLOADED, "pathprof is shutting down");
    if (taken && !asks_to_wait) {
        const struct capture *next = TAILQ_FIRST(&target->queue);
        const char *active = target_active_trace(target);

        if (!active && target_state(target) == TARGET_READY)
            active = next->trace->id;
        TEXT_PRINT(receipt->id, "%s", active ? active : "");
        receipt->retry_after_ms = target_free_in_ms(target);
        return FAIL_HINT(error, ERROR_TARGET_BUSY, "Try again when it is free, or set queue to wait in line.",
                         "target %s is %s%s", target->name,
                         active ? "busy with trace " : "draining: its profiler is not yet free", receipt->id);
    }
    if (asks_to_wait && (trace->scheduled_ms || taken || target_state(target) == TARGET_DISCONNECTED) &&
        (int64_t)engine->live_counts[TRACE_QUEUED] >= engine->config.max_queued)
        return FAIL(error, ERROR_QUEUE_FULL,
                    "%" PRId64
                    " traces are waiting already; wait for some, cancel some, or raise --max-queued",
                    engine->config.max_queued);
    return 0;
}

int traces_submit(struct engine *engine, const struct submission *submission, struct receipt *receipt,
                  struct error *error)
{
    const int repeat = submission->idempotency_key ? find_repeat(engine, submission, receipt, error) : 0;
    AUTO_TRACE struct trace *trace = NULL;
    struct target *target = NULL;

    if (repeat != 0)
        return repeat < 0 ? -1 : 0;
    if (target_choose(engine, options_view(submission->request).target, &target, error) < 0 ||
        draft(engine, target, submission, true, &trace, error) < 0 ||
        check_room(target, trace, receipt, error) < 0 ||
        store_trace_insert(engine->store, trace, submission->idempotency_key, error) < 0)
        return -1;

    const int64_t wait_ms = trace->scheduled_ms ? trace->scheduled_ms - trace->created_ms : 0;

    TEXT_PRINT(receipt->id, "%s", trace->id);
    target_enqueue(target, capture_adopt(target, TAKE(trace)), clock_now_ms() + wait_ms);
    return 0;
}

int traces_control(struct engine *engine, const char *id, enum trace_event event, struct error *error)
{
    struct capture *capture = capture_find(engine, id);

    if (!capture || capture_has_ended(capture))
        return 0;
    if (capture->trace->source == SOURCE_JOB)
        return FAIL(error, ERROR_WRONG_STATE, "the job started trace %s itself, and only the job can end it",
                    id);
    (event == ON_STOP ? capture_stop : capture_cancel)(capture);
    return 0;
}

int traces_get(struct engine *engine, const char *id, struct trace **out, struct error *error)
{
    return store_trace_get(engine->store, id, out, error);
}

int traces_forget(struct engine *engine, const char *id, struct error *error)
{
    return store_trace_delete(engine->store, id, error);
}
