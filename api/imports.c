/* POST /imports and PUT /imports/{name}. */
#include <stdlib.h>

#include "api/routes.h"
#include "capture/results/import.h"
#include "capture/targets/run_import.h"
#include "core/model/options.h"
#include "health/recording/file.h"
#include "storage/files/local.h"

enum {
    MOST_IMPORTS = 4, /* being looked for or unpacked; each holds a worker meanwhile */
    NAME_BYTES = 200,
};

static const struct field body_fields[] = {
    {"location", .type = FIELD_TEXT, .max = LOCATION_BYTES, .required = true},
    {"labels", .type = FIELD_OBJECT},
    {0},
};

const struct field import_query[] = {
    {"labels", .type = FIELD_OBJECT},
    {"wait", .type = FIELD_NUMBER, 0, WAIT_FOR_EVER_SECONDS},
    {0},
};

struct importing {
    struct trace_watch watch;
    struct submission submission;
    struct trace *trace; /* until the engine has it */
    char *folder;        /* of an upload */
    struct writer *writer;
    struct run_import run;
};

static void importing_clear(void *context)
{
    struct importing *importing = context;
    struct error ignored;

    writer_release(&importing->writer);
    import_drop_upload(importing->folder);
    if (importing->trace)
        local_remove_trace(importing->trace, &ignored);
    trace_free(importing->trace);
    free(importing->folder);
    run_import_clear(&importing->run);
}

/* Takes the request. */
static int begin(struct exchange *exchange, json_t *request)
{
    struct importing *importing = watch_new(exchange, sizeof *importing, importing_clear);

    importing->submission = (struct submission){exchange_hold(exchange, request), .source = SOURCE_IMPORT};
    if (labels_clean(json_object_get(request, "labels"), &exchange->error) < 0 ||
        watch_read_key(exchange, &importing->submission.idempotency_key) < 0)
        return -1;
    return exchange_count(exchange, &exchange->api->imports, MOST_IMPORTS, "imports");
}

/* The files are ours to remove until their record is known to be on disk. */
static int hand_over(struct exchange *exchange)
{
    struct importing *importing = exchange->state;

    trace_free(TAKE(importing->trace));
    return watch_new_trace(exchange);
}

static int submit(struct exchange *exchange)
{
    struct importing *importing = exchange->state;
    struct engine *engine = exchange->api->engine;
    struct receipt *receipt = &importing->watch.receipt;
    const int repeat = submit_find_repeat(engine, &importing->submission, receipt, &exchange->error);

    if (repeat != 0)
        return repeat < 0 ? -1 : watch_new_trace(exchange);
    if (submit_import(engine, importing->trace, importing->submission.idempotency_key, receipt,
                      &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, hand_over);
}

static int leave_the_count(struct exchange *exchange)
{
    exchange_uncount(exchange);
    return exchange_then(exchange, AT_ENGINE, submit);
}

/* What would fail a trace is here the fault of the request, and leaves no record. */
static int submit_unless(struct exchange *exchange, bool failed)
{
    if (!failed)
        return exchange_then(exchange, AT_HTTP, leave_the_count);
    return exchange->error.code > ERROR_STORAGE ? reply_problem(exchange, 422, NULL) : -1;
}

static int find_at_location(struct exchange *exchange)
{
    struct importing *importing = exchange->state;

    return submit_unless(exchange, import_from_location(engine_verifier(exchange->api->engine),
                                                        importing->submission.request, &importing->trace,
                                                        &exchange->error) < 0);
}

int api_import_location(struct exchange *exchange)
{
    json_t *body, *request;

    if (exchange_read_body(exchange, &body) < 0 ||
        fields_clean(body_fields, body, REFUSE_UNKNOWN, &request, &exchange->error) < 0 ||
        begin(exchange, request) < 0)
        return -1;
    return exchange_then(exchange, AT_WORKER, find_at_location);
}

static int store_run(struct exchange *exchange)
{
    struct run_import *import = &((struct importing *)exchange->state)->run;
    const int is_new = run_import_store(exchange->api->targets, import, &exchange->error);

    if (is_new < 0)
        return -1;
    reply_header(exchange, "Location", "/runs/%s", json_get_text(import->run, "id"));
    reply_take_json(exchange, is_new ? 201 : 200, json_incref(import->run));
    return reply_after_commit(exchange);
}

static int read_recording(struct exchange *exchange, const char *path)
{
    struct importing *importing = exchange->state;

    if (run_import_read(path, exchange->request.params[0], &importing->run, &exchange->error) < 0)
        return submit_unless(exchange, true);
    return exchange_then(exchange, AT_ENGINE, store_run);
}

static int write_piece(struct exchange *exchange)
{
    struct importing *importing = exchange->state;
    const char *data_dir = exchange->api->engine_config.data_dir;
    struct error *error = &exchange->error;

    if (!importing->folder &&
        (import_begin_upload(data_dir, &importing->folder, error) < 0 ||
         writer_new(importing->folder, IMPORT_UPLOAD_FILE, &importing->writer, error) < 0))
        return -1;
    if (exchange_write_piece(exchange, &importing->writer) < 0)
        return -1;
    if (!exchange->request.is_complete)
        return 0;

    AUTO_FREE char *path = text_format("%s/" IMPORT_UPLOAD_FILE, importing->folder);

    if (text_ends(exchange->request.params[0], RECORDING_SUFFIX) || recording_is_file(path))
        return read_recording(exchange, path);

    const int result = import_from_upload(engine_verifier(exchange->api->engine), data_dir, importing->folder,
                                          importing->submission.request, &importing->trace, error);

    import_drop_upload(importing->folder);
    return submit_unless(exchange, result < 0);
}

static int begin_upload(struct exchange *exchange)
{
    const char *name = exchange->request.params[0];

    if (strlen(name) > NAME_BYTES || strchr(name, '/') || text_has_control(name))
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST,
                    "a file's name has at most %d bytes, and no slash or control character", NAME_BYTES);
    if (text_ends(name, RECORDING_SUFFIX) && exchange->request.declared_size != SIZE_UNKNOWN &&
        exchange->request.declared_size > RECORDING_MOST_BYTES)
        return FAIL(&exchange->error, ERROR_TOO_LARGE, "a recording has at most 256 MiB");
    return begin(exchange,
                 json_pack("{ss sI so*}", "file", name, "bytes", (json_int_t)exchange->request.declared_size,
                           "labels", json_deep_copy(json_object_get(exchange->request.query, "labels"))));
}

int api_import_file(struct exchange *exchange)
{
    if (!exchange->state && begin_upload(exchange) < 0)
        return -1;
    return exchange_then(exchange, AT_WORKER, write_piece);
}
