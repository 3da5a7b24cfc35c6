/* One trace: taking it, watching it, ending it and deleting it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/access.h"
#include "api/documents.h"
#include "api/routes.h"
#include "capture/engine/submit.h"
#include "core/base/clock.h"
#include "core/model/options.h"
#include "storage/files/local.h"

enum {
    KEY_BYTES = 255
};

struct query {
    double wait;
    bool dry_run;
};

const struct field create_query[] = {
    {FIELD(struct query, dry_run), FIELD_BOOLEAN},
    {FIELD(struct query, wait), FIELD_NUMBER, 0, WAIT_FOR_EVER_SECONDS},
    {0},
};

const struct field wait_query[] = {
    {FIELD(struct query, wait), FIELD_NUMBER, 0, WAIT_FOR_EVER_SECONDS},
    {0},
};

struct watch_state {
    struct submission submission;
    struct receipt receipt;
    const char *id;
    int status;
    int64_t wait_until_ms; /* or 0 */
    stage *answer;         /* once the wait is over */
    const struct cached_trace *seen;
};

static int answer_with_trace(struct exchange *exchange)
{
    const struct watch_state *state = exchange->state;

    return reply_shared_json(exchange, state->status, state->seen->text);
}

static int watch(struct exchange *exchange)
{
    struct watch_state *state = exchange->state;

    if (document_look_up(exchange->api, state->id, &state->seen, &exchange->error) < 0)
        return -1;
    if (!trace_state_ended(state->seen->state) && exchange_may_wait(exchange, state->wait_until_ms))
        return exchange_wait(exchange, state->id, state->wait_until_ms, watch);
    return state->answer(exchange);
}

static int return_to_watch(struct exchange *exchange)
{
    return exchange_then(exchange, AT_HTTP, watch);
}

static struct watch_state *watch_state_new(struct exchange *exchange)
{
    struct watch_state *state = exchange_state_new(exchange, sizeof *state, NULL);
    const double wait = json_get_number(exchange->request.query, "wait");

    state->id = exchange->request.params[0];
    state->status = 200;
    state->wait_until_ms = wait > 0 ? clock_now_ms() + (int64_t)(wait * SECOND_MS) + 1 : 0;
    state->answer = answer_with_trace;
    return state;
}

int api_trace_get(struct exchange *exchange)
{
    watch_state_new(exchange);
    return watch(exchange);
}

static int control(struct exchange *exchange, enum trace_event event)
{
    if (traces_control(exchange->api->engine, watch_state_new(exchange)->id, event, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, return_to_watch);
}

int api_trace_stop(struct exchange *exchange)
{
    return control(exchange, ON_STOP);
}

int api_trace_cancel(struct exchange *exchange)
{
    return control(exchange, ON_CANCEL);
}

static int preview(struct exchange *exchange)
{
    const struct watch_state *state = exchange->state;
    AUTO_TRACE struct trace *trace = NULL;

    if (traces_preview(exchange->api->engine, &state->submission, &trace, &exchange->error) < 0)
        return -1;
    return reply_take_json(exchange, 200,
                           json_pack("{sO sO sO?}", "options", trace->options, "warnings", trace->warnings,
                                     "profile_request", trace->profile_request));
}

static int accepted(struct exchange *exchange)
{
    struct watch_state *state = exchange->state;

    state->id = state->receipt.id;
    state->status = state->receipt.repeated ? 200 : 201;
    reply_header(exchange, "Location", "/traces/%s", state->id);
    return return_to_watch(exchange);
}

static int submit(struct exchange *exchange)
{
    struct watch_state *state = exchange->state;
    const struct receipt *receipt = &state->receipt;
    const int result =
        traces_submit(exchange->api->engine, &state->submission, &state->receipt, &exchange->error);

    /* The trace keeps what it needs, and there may be thousands who wait. */
    json_decref(TAKE(exchange->held));
    if (result == 0)
        return exchange_then(exchange, AFTER_COMMIT, accepted);
    if (exchange->error.code != ERROR_TARGET_BUSY)
        return -1;
    reply_header(exchange, "Retry-After", "%" PRId64, receipt->retry_after_ms / SECOND_MS + 1);
    return reply_problem(exchange, 0,
                         json_pack("{ss?}", "active_trace", receipt->id[0] ? receipt->id : NULL));
}

static int look_for_folder(struct exchange *exchange)
{
    struct submission *submission = &((struct watch_state *)exchange->state)->submission;

    submission->folder_exists = request_folder_exists(&exchange->api->engine_config, submission->request);
    return exchange_then(exchange, AT_ENGINE, submit);
}

static int read_submission(struct exchange *exchange, struct submission *submission)
{
    const char *key = exchange->request.headers.idempotency_key;
    json_t *body;

    if (key && strlen(key) > KEY_BYTES)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "Idempotency-Key must be at most %d bytes",
                    KEY_BYTES);
    *submission = (struct submission){.source = SOURCE_API, .idempotency_key = key && *key ? key : NULL};
    if (exchange_read_body(exchange, &body) < 0 ||
        options_clean(body, &submission->request, &exchange->error) < 0)
        return -1;
    return access_check_location(exchange, exchange_hold(exchange, submission->request));
}

static int send_submission(struct exchange *exchange, const json_t *request)
{
    if (json_object_get(request, "session_id") || json_object_get(request, "profile_request"))
        return exchange_then(exchange, AT_WORKER, look_for_folder);
    return exchange_then(exchange, AT_ENGINE, submit);
}

int api_trace_create(struct exchange *exchange)
{
    struct submission *submission = &watch_state_new(exchange)->submission;

    if (read_submission(exchange, submission) < 0)
        return -1;
    if (json_get_boolean(exchange->request.query, "dry_run"))
        return exchange_then(exchange, AT_ENGINE, preview);
    return send_submission(exchange, submission->request);
}

/* pathwaysutils' client looks only at the status, so anything short of success must be an error. */
static int answer_as_pathwaysutils(struct exchange *exchange)
{
    const struct watch_state *state = exchange->state;
    json_auto_t *trace = json_loads(json_string_value(state->seen->text), 0, NULL);

    if (state->seen->state == TRACE_SUCCEEDED)
        return reply_take_json(exchange, 200, json_pack("{ss}", "response", "profiling completed"));
    if (state->seen->state == TRACE_FAILED)
        error_from_json(&exchange->error, json_object_get(trace, "error"));
    else
        error_set(&exchange->error, ERROR_WRONG_STATE, "trace %s is %s", state->id,
                  trace_state_name(state->seen->state));
    return reply_problem(exchange, 500, json_pack("{ss}", "trace", state->id));
}

int api_profiling(struct exchange *exchange)
{
    struct watch_state *state = watch_state_new(exchange);

    if (read_submission(exchange, &state->submission) < 0)
        return -1;
    if (options_view(state->submission.request).duration_ms == 0)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST,
                    "duration_ms must be over 0 here; for an open end use POST /traces");
    state->wait_until_ms = clock_now_ms() + WAIT_FOR_EVER_SECONDS * SECOND_MS;
    state->answer = answer_as_pathwaysutils;
    return send_submission(exchange, state->submission.request);
}

static int forget(struct exchange *exchange)
{
    if (traces_forget(exchange->api->engine, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

static int remove_files(struct exchange *exchange)
{
    const struct trace *trace = *(struct trace **)exchange->state;

    if (trace->owns_files && !trace->pruned_ms &&
        local_remove(trace->location, trace->files, &exchange->error) < 0)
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
