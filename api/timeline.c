/* A run's timeline, and the report, which holds it. A run can have hundreds of attempts, so each is read in a
 * stage of its own, and other requests get their turns in between. */
#include "health/runs/timeline.h"

#include "api/report.h"
#include "api/routes.h"
#include "api/runs.h"
#include "storage/database/runs.h"

struct drawing {
    json_t *run, *base, *attempts;
    size_t attempts_read;
    struct timeline *timeline;
    int (*send)(struct exchange *exchange, json_t *timeline);
};

static void drawing_clear(void *state)
{
    struct drawing *drawing = state;

    timeline_release(&drawing->timeline);
    json_decref(drawing->run);
    json_decref(drawing->base);
    json_decref(drawing->attempts);
}

/* The service's own incidents have ids, and go back further. An imported run has only its recording's. */
static int finish(struct exchange *exchange)
{
    const struct drawing *drawing = exchange->state;
    json_auto_t *timeline = timeline_to_json(drawing->timeline), *incidents = NULL, *traces = NULL;

    if (store_run_incidents(exchange->api->history, drawing->run, &incidents, &exchange->error) < 0 ||
        store_run_traces(exchange->api->history, drawing->run, &traces, &exchange->error) < 0)
        return -1;
    if (json_array_size(incidents) > 0)
        json_object_set(timeline, "incidents", incidents);
    json_object_set(timeline, "traces", traces);
    return drawing->send(exchange, timeline);
}

static int read_attempt(struct exchange *exchange)
{
    struct drawing *drawing = exchange->state;
    const json_t *attempt = json_array_get(drawing->attempts, drawing->attempts_read++);
    AUTO_RECORDING struct recording *recording = recording_new();

    if (!attempt)
        return finish(exchange);
    if (runs_read_recording(exchange, attempt, recording) < 0)
        return -1;
    timeline_add(drawing->timeline, recording);
    return exchange_then(exchange, AT_HISTORY, read_attempt);
}

static int find_attempts(struct exchange *exchange)
{
    struct drawing *drawing = exchange->state;

    if (store_recorded_attempts(exchange->api->history, json_get_text(drawing->run, "id"), &drawing->attempts,
                                &exchange->error) < 0)
        return -1;
    drawing->timeline = timeline_new(drawing->run);
    return read_attempt(exchange);
}

/* The history's connection sees the latest facts once they are committed. */
static int leave_engine(struct exchange *exchange)
{
    return exchange_then(exchange, AT_HISTORY, find_attempts);
}

static int begin(struct exchange *exchange, int (*send)(struct exchange *exchange, json_t *timeline))
{
    struct drawing *drawing = exchange_state_new(exchange, sizeof *drawing, drawing_clear);

    drawing->send = send;
    if (runs_read_with_base(exchange, &drawing->run, &drawing->base) < 0)
        return -1;
    if (json_is_null(json_object_get(drawing->run, "ended_at")) &&
        !engine_commit_failure(exchange->api->engine))
        return exchange_then(exchange, AFTER_COMMIT, leave_engine);
    return leave_engine(exchange);
}

static int send_json(struct exchange *exchange, json_t *timeline)
{
    return reply_take_json(exchange, 200, json_incref(timeline));
}

int api_run_timeline(struct exchange *exchange)
{
    return begin(exchange, send_json);
}

static int send_report(struct exchange *exchange, json_t *timeline)
{
    const struct drawing *drawing = exchange->state;
    AUTO_FREE char *html =
        report_of_run(&(struct run_report){json_get_text(drawing->run, "target"), drawing->run, timeline,
                                           json_get_text(drawing->base, "target"), drawing->base});

    runs_name_download(exchange, drawing->run, ".html");
    return reply_text(exchange, 200, "text/html; charset=utf-8", html, strlen(html));
}

int api_run_report(struct exchange *exchange)
{
    return begin(exchange, send_report);
}
