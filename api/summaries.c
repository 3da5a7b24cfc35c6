/* What a trace's files say: its summary, a comparison, and the report of both. */
#include <string.h>

#include "api/report.h"
#include "api/routes.h"
#include "capture/engine/control.h"
#include "core/base/clock.h"

enum {
    MOST_REREADS = 4 /* each holds a worker while it waits for the reading queue */
};

const struct field compare_query[] = {
    {"base", .type = FIELD_NAME, .required = true},
    {0},
};

const struct field report_query[] = {
    {"base", .type = FIELD_NAME},
    {0},
};

static int require_ended(const struct trace *trace, struct error *error)
{
    if (trace_state_ended(trace->state))
        return 0;
    return FAIL(error, ERROR_WRONG_STATE, "trace %s is %s; wait for it with GET /traces/%s?wait", trace->id,
                trace_state_name(trace->state), trace->id);
}

static int read_digest(struct exchange *exchange, const char *id, json_t **out)
{
    AUTO_TRACE struct trace *trace = NULL;
    const int found = store_digest_get(exchange->api->history, id, out, &exchange->error);

    if (found != 0)
        return found;
    if (store_trace_get(exchange->api->history, id, &trace, &exchange->error) < 0 ||
        require_ended(trace, &exchange->error) < 0)
        return -1;
    return FAIL(&exchange->error, ERROR_NOT_FOUND, "trace %s has no summary: %s", id,
                trace->state == TRACE_SUCCEEDED ? "pathprof could not read its files; see its warnings"
                                                : "it did not succeed");
}

int api_trace_summary(struct exchange *exchange)
{
    json_auto_t *digest = NULL;

    if (read_digest(exchange, exchange->request.params[0], &digest) < 0)
        return -1;
    return reply_take_json(exchange, 200, digest_summary(digest));
}

int api_trace_compare(struct exchange *exchange)
{
    json_auto_t *digest = NULL, *base = NULL;

    if (read_digest(exchange, exchange->request.params[0], &digest) < 0 ||
        read_digest(exchange, json_get_text(exchange->request.query, "base"), &base) < 0)
        return -1;
    return reply_take_json(exchange, 200, digest_compare(digest, base));
}

static char *describe(const struct trace *trace)
{
    struct buffer about = {0};

    buffer_print(&about, "%s, %s, trace %s", trace->target, time_to_text(trace->created_ms).text, trace->id);
    FOREACH_MEMBER(key, value, trace->labels) {
        buffer_print(&about, ", %s=%s", key, json_string_value(value));
    }
    return about.data;
}

int api_trace_report(struct exchange *exchange)
{
    const char *id = exchange->request.params[0];
    const char *base_id = json_string_value(json_object_get(exchange->request.query, "base"));
    json_auto_t *digest = NULL, *base = NULL;
    AUTO_TRACE struct trace *trace = NULL;
    AUTO_TRACE struct trace *base_trace = NULL;

    if (read_digest(exchange, id, &digest) < 0 ||
        store_trace_get(exchange->api->history, id, &trace, &exchange->error) < 0)
        return -1;
    if (base_id && (read_digest(exchange, base_id, &base) < 0 ||
                    store_trace_get(exchange->api->history, base_id, &base_trace, &exchange->error) < 0))
        return -1;

    AUTO_FREE char *about = describe(trace);
    AUTO_FREE char *file = document_file_name(trace, ".html"), *escaped = text_url_escape(file);
    json_auto_t *document = trace_to_json(trace);
    AUTO_FREE char *html = report_make(&(struct report){document_name(trace), about, digest, trace->warnings,
                                                        base_trace ? document_name(base_trace) : NULL, base,
                                                        json_object_get(document, "hosts")});

    reply_header(exchange, "Content-Disposition", "attachment; filename=\"%s\"", escaped);
    return reply_text(exchange, 200, "text/html; charset=utf-8", html, strlen(html));
}

static int keep_new_summary(struct exchange *exchange)
{
    struct verification *verification = exchange->state;

    if (control_keep_reading(exchange->api->engine, verification, &exchange->error) < 0)
        return -1;
    return reply_after_commit(exchange);
}

static int read_again(struct exchange *exchange)
{
    struct verification *verification = exchange->state;

    if (verification_repeat(verification, &exchange->error) < 0)
        return exchange->error.code > ERROR_STORAGE ? reply_problem(exchange, 422, NULL) : -1;
    reply_take_json(exchange, 200, digest_summary(verification->digest));
    return exchange_then(exchange, AT_ENGINE, keep_new_summary);
}

static void clear_verification(void *state)
{
    verification_clear(state);
}

int api_trace_reread(struct exchange *exchange)
{
    struct api *api = exchange->api;
    struct verification *verification =
        exchange_state_new(exchange, sizeof *verification, clear_verification);

    verification->verifier = engine_verifier(api->engine);
    verification->deadline_ms = clock_now_ms() + api->engine_config.read_timeout_ms;
    if (exchange_count(exchange, &api->rereads, MOST_REREADS, "readings") < 0 ||
        store_trace_get(api->store, exchange->request.params[0], &verification->trace, &exchange->error) <
            0 ||
        require_ended(verification->trace, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_WORKER, read_again);
}
