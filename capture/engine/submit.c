#include "capture/engine/submit.h"

#include <inttypes.h>

#include "capture/engine/state.h"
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

static int refuse_taken(struct engine *engine, const char *folder, bool exists, struct error *error)
{
    char holder[TRACE_ID_SIZE];
    const int found = store_trace_at(engine->store, folder, holder, error);

    if (found > 0)
        return FAIL(error, ERROR_NAME_TAKEN,
                    "session_id: %s belongs to trace %s; choose another name, or leave it out", folder,
                    holder);
    if (found == 0 && exists)
        return FAIL(error, ERROR_NAME_TAKEN,
                    "session_id: %s exists already; choose another name, or leave it out", folder);
    return found;
}

/* Sets the trace's location, and log_dir and session_id among its options. With reserve, a folder that
 * is in use is refused and a default name is used up. */
static int place(struct engine *engine, const struct driver *driver, const struct submission *submission,
                 bool reserve, struct trace *trace, struct error *error)
{
    const struct placement *placement = submission->placement;
    const bool we_name_it = driver->carries & CARRIES_TRACING;
    const char *session_id = we_name_it ? placement_session_id(submission->request) : NULL;

    if (driver->pathways && !location_in_bucket(placement->log_dir))
        return FAIL(
            error, ERROR_INVALID_REQUEST,
            "log_dir is %s, but Pathways writes only to Cloud Storage: set log_dir to gs://BUCKET/PATH, or "
            "start pathprof with --log-dir gs://...",
            placement->log_dir);
    json_object_set_new(trace->options, "log_dir", json_text(placement->log_dir));
    json_object_set_new(trace->options, "session_id", json_text(session_id));
    trace->location = location_of_session(placement->log_dir, session_id);
    if (session_id)
        return reserve ? refuse_taken(engine, trace->location, placement->folder_exists, error) : 0;
    if (we_name_it && !json_object_get(submission->request, "profile_request"))
        return placement_name_session(engine, trace, reserve, error);
    return 0;
}

static int draft(struct engine *engine, const struct schedule *schedule, const struct submission *submission,
                 bool reserve, struct trace **out, struct error *error)
{
    const struct driver *driver = schedule ? schedule->driver : &any_driver;
    const json_t *request = submission->request;
    const struct options options = options_view(request);
    AUTO_TRACE struct trace *trace = trace_new(submission->source, schedule ? schedule->name : "");
    int64_t start_ms;

    TEXT_PRINT(trace->run_id, "%s", schedule ? schedule->run : "");
    if (submission->placement->error.code) {
        *error = submission->placement->error;
        return -1;
    }
    if (options_fit(request, driver->carries, driver->route, trace->warnings, error) < 0 ||
        options_start_ms(&options, trace->created_ms, &start_ms, error) < 0)
        return -1;
    if (driver->cannot_stop && options.duration_ms == 0)
        return FAIL(error, ERROR_UNSUPPORTED_OPTION,
                    "duration_ms must be over 0 on %s, since nothing could stop the trace", driver->route);
    trace->scheduled_ms = start_ms > trace->created_ms ? start_ms : 0;
    trace->request = json_incref(submission->request);
    trace->labels = options.labels ? json_incref(options.labels) : json_object();
    trace->options = options_effective(request);
    trace->pathways = driver->pathways;
    trace->by_agents = driver->resume != NULL;
    TEXT_PRINT(trace->baseline, "%s", submission->baseline ? submission->baseline : "");
    if (json_get_integer(trace->options, "duration_ms") > engine->config.max_duration_ms)
        json_object_set_new(trace->options, "duration_ms", json_integer(engine->config.max_duration_ms));
    if (driver->pathways && !options.max_num_hosts && !options.profile_request)
        json_object_set_new(trace->options, "max_num_hosts", json_integer(1));
    if (place(engine, driver, submission, reserve, trace, error) < 0)
        return -1;
    if (reserve ? driver->carries & CARRIES_RAW_REQUEST : location_in_bucket(trace->location))
        translate_for_pathways(engine, request, trace);
    *out = TAKE(trace);
    return 0;
}

int submit_preview(struct engine *engine, const struct schedule *schedule,
                   const struct submission *submission, struct trace **out, struct error *error)
{
    return draft(engine, schedule, submission, false, out, error);
}

int submit_find_repeat(struct engine *engine, const struct submission *submission, struct receipt *receipt,
                       struct error *error)
{
    if (!submission->idempotency_key)
        return 0;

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

static int check_room(const struct schedule *schedule, const struct trace *trace, struct receipt *receipt,
                      struct error *error)
{
    const struct engine *engine = schedule->engine;
    const bool asks_to_wait = trace->scheduled_ms || json_get_boolean(trace->request, "queue");
    const char *in_the_way = schedule_trace_in_the_way(schedule);

    if (engine->winding_down)
        return FAIL(error, ERROR_OVERLOADED, "pathprof is shutting down");
    if (in_the_way && !asks_to_wait) {
        TEXT_PRINT(receipt->id, "%s", in_the_way);
        receipt->retry_after_ms = schedule_free_in_ms(schedule);
        return FAIL_HINT(error, ERROR_TARGET_BUSY, "Try again when it is free, or set queue to wait in line.",
                         "target %s is %s%s", schedule->name,
                         *in_the_way ? "busy with trace " : "draining: its profiler is not yet free",
                         in_the_way);
    }
    if (asks_to_wait &&
        (trace->scheduled_ms || in_the_way || schedule_state(schedule) == TARGET_DISCONNECTED) &&
        (int64_t)engine->statistics.live[TRACE_QUEUED] >= engine->config.max_queued)
        return FAIL(error, ERROR_QUEUE_FULL,
                    "%" PRId64
                    " traces are waiting already; wait for some, cancel some, or raise --max-queued",
                    engine->config.max_queued);
    return 0;
}

int submit_import(struct engine *engine, const struct trace *trace, const char *key, struct receipt *receipt,
                  struct error *error)
{
    if (engine->winding_down)
        return FAIL(error, ERROR_OVERLOADED, "pathprof is shutting down");
    if (store_trace_insert(engine->store, trace, key, error) < 0)
        return -1;
    TEXT_PRINT(receipt->id, "%s", trace->id);
    live_adopt(engine, NULL, trace_copy(trace), ROW_UNCOMMITTED);
    return 0;
}

int submit_trace(struct schedule *schedule, const struct submission *submission, struct receipt *receipt,
                 struct error *error)
{
    struct engine *engine = schedule->engine;
    AUTO_TRACE struct trace *trace = NULL;

    if (draft(engine, schedule, submission, true, &trace, error) < 0 ||
        check_room(schedule, trace, receipt, error) < 0 ||
        store_trace_insert(engine->store, trace, submission->idempotency_key, error) < 0)
        return -1;

    const int64_t wait_ms = trace->scheduled_ms ? trace->scheduled_ms - trace->created_ms : 0;

    TEXT_PRINT(receipt->id, "%s", trace->id);
    schedule_add(schedule, live_adopt(engine, schedule, TAKE(trace), ROW_UNCOMMITTED),
                 clock_now_ms() + wait_ms);
    return 0;
}
