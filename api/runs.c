/* The runs. A live one is first brought up to date, on the engine's thread. */
#include <inttypes.h>

#include "api/profile.h"
#include "api/report.h"
#include "api/routes.h"
#include "capture/targets/chronicle.h"
#include "core/base/clock.h"
#include "health/recording/file.h"
#include "health/runs/timeline.h"
#include "storage/database/runs.h"

static int read_run(struct exchange *exchange, const char *id, json_t **out)
{
    chronicles_update(exchange->api->targets, id);
    return store_run_get(engine_store(exchange->api->engine), id, out, &exchange->error);
}

int api_run_get(struct exchange *exchange)
{
    json_t *run;

    return read_run(exchange, exchange->request.params[0], &run) < 0 ? -1
                                                                     : reply_take_json(exchange, 200, run);
}

int api_run_delete(struct exchange *exchange)
{
    if (chronicles_forget(exchange->api->targets, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

/* The run that the path names, and the query's base if it has one. */
static int read_with_base(struct exchange *exchange, json_t **run, json_t **base)
{
    const char *base_id = json_string_value(json_object_get(exchange->request.query, "base"));

    if (read_run(exchange, exchange->request.params[0], run) < 0)
        return -1;
    return base_id ? read_run(exchange, base_id, base) : 0;
}

int api_run_compare(struct exchange *exchange)
{
    json_auto_t *run = NULL, *base = NULL;

    if (read_with_base(exchange, &run, &base) < 0)
        return -1;
    return reply_take_json(exchange, 200, runs_compare(run, base));
}

static void name_download(struct exchange *exchange, const json_t *run, const char *suffix)
{
    reply_header(exchange, "Content-Disposition", "attachment; filename=\"%s-%s%s\"",
                 json_get_text(run, "target"),
                 time_to_session(time_from_json(json_object_get(run, "began_at"))).text, suffix);
}

/* Recordings */

static int find_recorded(struct exchange *exchange, json_t **run, json_t **attempts)
{
    struct store *store = exchange->api->history;

    if (store_run_get(store, exchange->request.params[0], run, &exchange->error) < 0 ||
        store_recorded_attempts(store, json_get_text(*run, "id"), attempts, &exchange->error) < 0)
        return -1;
    if (json_array_size(*attempts) == 0)
        return FAIL(
            &exchange->error, ERROR_NOT_FOUND,
            "the recording of run %s has made room for newer ones; GET /runs/%s still has its account",
            json_get_text(*run, "id"), json_get_text(*run, "id"));
    return 0;
}

/* The attempt is an item of store_recorded_attempts(). */
static int read_facts(struct exchange *exchange, const json_t *attempt,
                      void (*take)(void *context, const void *piece, size_t size), void *context)
{
    int64_t last;

    return store_facts_read(exchange->api->history, json_string_value(json_array_get(attempt, 0)), take,
                            context, &last, &exchange->error);
}

/* Lines that follow each other are packed together. */
struct packing {
    struct buffer lines, *out;
};

static void pack_lines(struct packing *packing)
{
    if (packing->lines.size > 0)
        recording_pack(packing->lines.data, packing->lines.size, packing->out);
    buffer_clear(&packing->lines);
}

static void pack_piece(void *context, const void *piece, size_t size)
{
    struct packing *packing = context;

    if (recording_is_packed(piece, size))
        pack_lines(packing);
    buffer_add(recording_is_packed(piece, size) ? packing->out : &packing->lines, piece, size);
}

int api_run_recording(struct exchange *exchange)
{
    json_auto_t *run = NULL, *attempts = NULL;
    AUTO_BUFFER struct buffer file = {0};
    struct packing packing = {.out = &file};
    int result = find_recorded(exchange, &run, &attempts);

    buffer_print(&packing.lines, RECORDING_FIRST_LINE);
    for (size_t i = 0; i < json_array_size(attempts) && result == 0; i++)
        result = read_facts(exchange, json_array_get(attempts, i), pack_piece, &packing);
    buffer_print(&packing.lines, "end\t%" PRId64 "\n",
                 time_from_json(json_object_get(run, "began_at")) + json_get_integer(run, "wall_ms"));
    pack_lines(&packing);
    if (result < 0)
        return -1;
    name_download(exchange, run, RECORDING_SUFFIX);
    return reply_text(exchange, 200, "application/octet-stream", file.data, file.size);
}

static void add_piece(void *recording, const void *piece, size_t size)
{
    recording_add_piece(recording, piece, size);
}

int api_run_profile(struct exchange *exchange)
{
    const char *format = json_get_text(exchange->request.query, "format");
    json_auto_t *run = NULL, *attempts = NULL;
    AUTO(run_profile_clear) struct run_profile profile = {0};
    AUTO_BUFFER struct buffer file = {0};

    if (!is_any(format, WORDS("", "pprof", "collapsed")))
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "format must be pprof or collapsed, not \"%s\"",
                    format);
    if (find_recorded(exchange, &run, &attempts) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        AUTO_RECORDING struct recording *recording = recording_new();

        if (read_facts(exchange, json_array_get(attempts, i), add_piece, recording) < 0)
            return -1;
        run_profile_add(&profile, recording);
    }
    if (text_equal(format, "collapsed")) {
        run_profile_collapse(&profile, &file);
        return reply_text(exchange, 200, "text/plain; charset=utf-8", file.size ? file.data : "", file.size);
    }
    run_profile_to_pprof(&profile, &file);
    name_download(exchange, run, ".pb.gz");
    return reply_text(exchange, 200, "application/octet-stream", file.data, file.size);
}

/* A run's timeline, and the report, which holds it. A run can have hundreds of attempts, so each is read in a
 * stage of its own, and other requests get their turns in between. */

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
static int finish_drawing(struct exchange *exchange)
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
        return finish_drawing(exchange);
    if (read_facts(exchange, attempt, add_piece, recording) < 0)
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

static int begin_drawing(struct exchange *exchange, int (*send)(struct exchange *exchange, json_t *timeline))
{
    struct drawing *drawing = exchange_state_new(exchange, sizeof *drawing, drawing_clear);

    drawing->send = send;
    if (read_with_base(exchange, &drawing->run, &drawing->base) < 0)
        return -1;
    if (json_is_null(json_object_get(drawing->run, "ended_at")) &&
        !engine_commit_failure(exchange->api->engine))
        return exchange_then(exchange, AFTER_COMMIT, leave_engine);
    return leave_engine(exchange);
}

static int send_timeline(struct exchange *exchange, json_t *timeline)
{
    return reply_take_json(exchange, 200, json_incref(timeline));
}

int api_run_timeline(struct exchange *exchange)
{
    return begin_drawing(exchange, send_timeline);
}

static int send_report(struct exchange *exchange, json_t *timeline)
{
    const struct drawing *drawing = exchange->state;
    AUTO_FREE char *html =
        report_of_run(&(struct run_report){json_get_text(drawing->run, "target"), drawing->run, timeline,
                                           json_get_text(drawing->base, "target"), drawing->base});

    name_download(exchange, drawing->run, ".html");
    return reply_text(exchange, 200, "text/html; charset=utf-8", html, strlen(html));
}

int api_run_report(struct exchange *exchange)
{
    return begin_drawing(exchange, send_report);
}
