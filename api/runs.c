/* The runs. A live one is first brought up to date, on the engine's thread. */
#include "api/runs.h"

#include <inttypes.h>

#include "api/profile.h"
#include "api/report.h"
#include "api/routes.h"
#include "capture/targets/chronicle.h"
#include "core/base/clock.h"
#include "health/recording/file.h"
#include "storage/database/runs.h"

struct query {
    const char *target, *format;
    int64_t limit, cursor;
};

const struct field runs_query[] = {
    {FIELD(struct query, target), FIELD_NAME},
    {FIELD(struct query, limit), FIELD_INTEGER, 1, 1000, 50},
    {FIELD(struct query, cursor), FIELD_INTEGER, 1, INT64_MAX},
    {0},
};

const struct field profile_query[] = {
    {FIELD(struct query, format), FIELD_NAME},
    {0},
};

int api_run_list(struct exchange *exchange)
{
    struct query query;
    json_t *documents;
    int64_t next;

    fields_view(runs_query, exchange->request.query, &query);
    if (store_runs(exchange->api->history, query.target, query.cursor, (size_t)query.limit, &documents, &next,
                   &exchange->error) < 0)
        return -1;
    return reply_take_json(exchange, 200,
                           json_pack("{so so?}", "runs", documents, "next_cursor",
                                     next ? json_sprintf("%" PRId64, next) : NULL));
}

static int read_run(struct exchange *exchange, const char *id, json_t **out)
{
    chronicles_update(&exchange->api->tracing->targets, id);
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
    if (chronicles_forget(&exchange->api->tracing->targets, exchange->request.params[0], &exchange->error) <
        0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

int runs_read_with_base(struct exchange *exchange, json_t **run, json_t **base)
{
    const char *base_id = json_string_value(json_object_get(exchange->request.query, "base"));

    if (read_run(exchange, exchange->request.params[0], run) < 0)
        return -1;
    return base_id ? read_run(exchange, base_id, base) : 0;
}

int api_run_compare(struct exchange *exchange)
{
    json_auto_t *run = NULL, *base = NULL;

    if (runs_read_with_base(exchange, &run, &base) < 0)
        return -1;
    return reply_take_json(exchange, 200, runs_compare(run, base));
}

void runs_name_download(struct exchange *exchange, const json_t *run, const char *suffix)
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
    runs_name_download(exchange, run, RECORDING_SUFFIX);
    return reply_text(exchange, 200, "application/octet-stream", file.data, file.size);
}

static void add_piece(void *recording, const void *piece, size_t size)
{
    recording_add_piece(recording, piece, size);
}

int runs_read_recording(struct exchange *exchange, const json_t *attempt, struct recording *recording)
{
    return read_facts(exchange, attempt, add_piece, recording);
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

        if (runs_read_recording(exchange, json_array_get(attempts, i), recording) < 0)
            return -1;
        run_profile_add(&profile, recording);
    }
    if (text_equal(format, "collapsed")) {
        run_profile_collapse(&profile, &file);
        return reply_text(exchange, 200, "text/plain; charset=utf-8", file.size ? file.data : "", file.size);
    }
    run_profile_to_pprof(&profile, &file);
    runs_name_download(exchange, run, ".pb.gz");
    return reply_text(exchange, 200, "application/octet-stream", file.data, file.size);
}
