/* One trace: taking it, watching it, ending it and deleting it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/routes.h"
#include "capture/engine/control.h"
#include "core/base/clock.h"
#include "storage/files/local.h"

const struct field create_query[] = {
    {"dry_run", .type = FIELD_BOOLEAN},
    {"wait", .type = FIELD_NUMBER, 0, WAIT_FOR_EVER_SECONDS},
    {0},
};

const struct field wait_query[] = {
    {"wait", .type = FIELD_NUMBER, 0, WAIT_FOR_EVER_SECONDS},
    {0},
};

int api_trace_get(struct exchange *exchange)
{
    watch_new(exchange, sizeof(struct trace_watch), NULL);
    return watch_trace(exchange);
}

static int control(struct exchange *exchange, enum control what)
{
    const struct trace_watch *watch = watch_new(exchange, sizeof *watch, NULL);

    if (control_trace(exchange->api->engine, watch->id, what, &exchange->error) < 0)
        return -1;
    return watch_after_commit(exchange);
}

int api_trace_stop(struct exchange *exchange)
{
    return control(exchange, CONTROL_STOP);
}

int api_trace_finish(struct exchange *exchange)
{
    return control(exchange, CONTROL_FINISH);
}

int api_trace_cancel(struct exchange *exchange)
{
    return control(exchange, CONTROL_CANCEL);
}

struct creation {
    struct trace_watch watch;
    struct submission submission;
    struct placement *placement; /* kept apart, since it is large and thousands may wait */
};

static int choose_target(struct exchange *exchange, const struct options *options, struct target **out)
{
    const bool can_wait =
        options->queue || options->delay_ms || options->start_timestamp_ms || options->start_timestamp_ns;

    return targets_choose(exchange->api->targets, options->target, can_wait, out, &exchange->error);
}

/* A dry run can be tried before there is a target. */
static int preview(struct exchange *exchange, const struct submission *submission)
{
    const struct options options = options_view(submission->request);
    AUTO_TRACE struct trace *trace = NULL;
    struct target *target = NULL;

    if (((options.target || exchange->api->targets->first) &&
         choose_target(exchange, &options, &target) < 0) ||
        submit_preview(exchange->api->engine, target ? target->schedule : NULL, submission, &trace,
                       &exchange->error) < 0)
        return -1;
    return reply_take_json(exchange, 200,
                           json_pack("{sO sO sO?}", "options", trace->options, "warnings", trace->warnings,
                                     "profile_request", trace->profile_request));
}

static int submit(struct exchange *exchange, const struct submission *submission, struct receipt *receipt)
{
    const struct options options = options_view(submission->request);
    const int repeat = submit_find_repeat(exchange->api->engine, submission, receipt, &exchange->error);
    struct target *target;

    if (repeat > 0 || (repeat == 0 && choose_target(exchange, &options, &target) == 0 &&
                       submit_trace(target->schedule, submission, receipt, &exchange->error) == 0))
        return watch_new_trace(exchange);
    if (exchange->error.code != ERROR_TARGET_BUSY)
        return -1;
    reply_header(exchange, "Retry-After", "%" PRId64, receipt->retry_after_ms / SECOND_MS + 1);
    return reply_problem(exchange, 0,
                         json_pack("{ss?}", "active_trace", receipt->id[0] ? receipt->id : NULL));
}

/* The trace keeps what it needs of the request. */
static int create(struct exchange *exchange)
{
    struct creation *creation = exchange->state;
    AUTO_FREE struct placement *placement = TAKE(creation->placement);

    creation->submission.placement = placement;

    const int result = json_get_boolean(exchange->request.query, "dry_run")
                           ? preview(exchange, &creation->submission)
                           : submit(exchange, &creation->submission, &creation->watch.receipt);

    json_decref(TAKE(exchange->held));
    return result;
}

static int find_placement(struct exchange *exchange)
{
    struct creation *creation = exchange->state;

    creation->placement = NEW(struct placement);
    placement_find(&exchange->api->engine_config, creation->submission.request, creation->placement);
    return exchange_then(exchange, AT_ENGINE, create);
}

static int read_submission(struct exchange *exchange, struct submission *submission)
{
    json_t *body;

    submission->source = SOURCE_API;
    if (watch_read_key(exchange, &submission->idempotency_key) < 0 ||
        exchange_read_body(exchange, &body) < 0 ||
        options_clean(body, &submission->request, &exchange->error) < 0)
        return -1;
    return access_check_location(exchange, exchange_hold(exchange, submission->request));
}

static int send_submission(struct exchange *exchange, const json_t *request)
{
    return placement_blocks(request) ? exchange_then(exchange, AT_WORKER, find_placement)
                                     : find_placement(exchange);
}

int api_trace_create(struct exchange *exchange)
{
    struct creation *creation = watch_new(exchange, sizeof *creation, NULL);

    if (read_submission(exchange, &creation->submission) < 0)
        return -1;
    return send_submission(exchange, creation->submission.request);
}

/* pathwaysutils' client looks only at the status, so anything short of success must be an error. */
static int answer_as_pathwaysutils(struct exchange *exchange)
{
    const struct trace_watch *watch = exchange->state;
    json_auto_t *trace = json_loads(json_string_value(watch->seen->text), 0, NULL);

    if (watch->seen->state == TRACE_SUCCEEDED)
        return reply_take_json(exchange, 200, json_pack("{ss}", "response", "profiling completed"));
    if (watch->seen->state == TRACE_FAILED)
        error_from_json(&exchange->error, json_object_get(trace, "error"));
    else
        error_set(&exchange->error, ERROR_WRONG_STATE, "trace %s is %s", watch->id,
                  trace_state_name(watch->seen->state));
    return reply_problem(exchange, 500, json_pack("{ss}", "trace", watch->id));
}

int api_profiling(struct exchange *exchange)
{
    struct creation *creation = watch_new(exchange, sizeof *creation, NULL);

    if (read_submission(exchange, &creation->submission) < 0)
        return -1;
    if (options_view(creation->submission.request).duration_ms == 0)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST,
                    "duration_ms must be over 0 here; for an open end use POST /traces");
    creation->watch.wait_until_ms = clock_now_ms() + WAIT_FOR_EVER_SECONDS * SECOND_MS;
    creation->watch.answer = answer_as_pathwaysutils;
    return send_submission(exchange, creation->submission.request);
}

static int forget(struct exchange *exchange)
{
    if (store_trace_delete(engine_store(exchange->api->engine), exchange->request.params[0],
                           &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

static int remove_files(struct exchange *exchange)
{
    const struct trace *trace = *(struct trace **)exchange->state;

    if (local_remove_trace(trace, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_ENGINE, forget);
}

static void release_trace(void *state)
{
    trace_release(state);
}

/* Files go first, so that no crash leaves any that no record names. */
int api_trace_delete(struct exchange *exchange)
{
    struct trace **trace = exchange_state_new(exchange, sizeof(struct trace *), release_trace);

    if (store_trace_get(exchange->api->store, exchange->request.params[0], trace, &exchange->error) < 0)
        return -1;
    if (!trace_state_ended((*trace)->state))
        return FAIL(&exchange->error, ERROR_WRONG_STATE, "trace %s is %s; stop or cancel it first",
                    (*trace)->id, trace_state_name((*trace)->state));
    return exchange_then(exchange, AT_WORKER, remove_files);
}
