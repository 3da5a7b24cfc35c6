/* What a trace left: its files, and the export that is made of them. */
#include <inttypes.h>
#include <sys/param.h>

#include "api/parse.h"
#include "api/routes.h"
#include "capture/results/xplanes.h"

enum {
    PIECE_BYTES = 256 << 10,
    MOST_DOWNLOADS = 32,
    MOST_EXPORTS = 4
};

struct transfer {
    struct trace *trace;
    struct input *input;
    uint64_t offset, left;
    struct xplanes xplanes;
    struct perfetto *perfetto;
};

static void transfer_clear(void *context)
{
    struct transfer *transfer = context;

    if (transfer->perfetto) {
        perfetto_free(transfer->perfetto);
        memory_trim();
    }
    xplanes_clear(&transfer->xplanes);
    input_free(transfer->input);
    trace_free(transfer->trace);
}

static int begin_transfer(struct exchange *exchange, stage *open)
{
    struct transfer *transfer = exchange_state_new(exchange, sizeof *transfer, transfer_clear);

    if (store_trace_get(exchange->api->store, exchange->request.params[0], &transfer->trace,
                        &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_WORKER, open);
}

/* A job can name any location for its own trace, so ours to read is only what is allowed now. */
static int check_readable(const struct engine_config *config, const struct trace *trace,
                          const struct file *file, struct error *error)
{
    if (trace->pruned_ms && trace_owns_file(trace, file))
        return FAIL(error, ERROR_NOT_FOUND, "the files of trace %s were pruned; its summary is kept",
                    trace->id);
    if (trace_owns_file(trace, file))
        return 0;
    if (!files_can_read(config->files, trace->location))
        return FAIL(error, ERROR_NOT_FOUND, "--gcs is off; fetch the files from %s", trace->location);

    AUTO_FREE char *folder = trace_folder_of(trace, file);

    return allow_list_check(config->allow_list, TO_READ, folder, NULL, error);
}

static void reply_stream(struct exchange *exchange, const char *content_type, const char *name, uint64_t size,
                         stage *next_piece)
{
    AUTO_FREE char *escaped = text_url_escape(name);

    exchange->reply.status = 200;
    exchange->reply.content_type = content_type;
    exchange->reply.stream_size = size;
    exchange->reply.next_piece = next_piece;
    reply_header(exchange, "Content-Disposition", "attachment; filename=\"%s\"", escaped);
}

static int read_file_piece(struct exchange *exchange)
{
    struct transfer *transfer = exchange->state;
    const size_t size = MIN(transfer->left, PIECE_BYTES);

    if (transfer->input->read(transfer->input, transfer->offset, buffer_extend(&exchange->reply.body, size),
                              size, &exchange->error) < 0)
        return -1;
    transfer->offset += size;
    transfer->left -= size;
    return 0;
}

static int open_file(struct exchange *exchange)
{
    const struct engine_config *config = &exchange->api->engine_config;
    struct transfer *transfer = exchange->state;
    const struct trace *trace = transfer->trace;
    const char *name = exchange->request.params[1];
    const struct file *file = file_list_find(&trace->files, name);

    if (!file)
        return FAIL(&exchange->error, ERROR_NOT_FOUND,
                    "trace %s has no file \"%.200s\"; output.files lists them", trace->id, name);

    AUTO_FREE char *folder = trace_folder_of(trace, file);

    if (check_readable(config, trace, file, &exchange->error) < 0 ||
        files_open(config->files, folder, name, &transfer->input, &exchange->error) < 0)
        return -1;

    const uint64_t size = transfer->input->size;
    const enum range_kind range =
        range_parse(exchange->request.headers.range, size, &transfer->offset, &transfer->left);

    if (range == RANGE_OUTSIDE) {
        reply_header(exchange, "Content-Range", "bytes */%" PRIu64, size);
        return FAIL(&exchange->error, ERROR_RANGE_NOT_SATISFIABLE, "the file has only %" PRIu64 " bytes",
                    size);
    }
    reply_stream(exchange, "application/octet-stream", name, transfer->left, read_file_piece);
    reply_header(exchange, "Accept-Ranges", "bytes");
    if (range == RANGE_PART) {
        exchange->reply.status = 206;
        reply_header(exchange, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, transfer->offset,
                     transfer->offset + transfer->left - 1, size);
    }
    return 0;
}

int api_trace_file(struct exchange *exchange)
{
    if (exchange_count(exchange, &exchange->api->downloads, MOST_DOWNLOADS, "downloads") < 0)
        return -1;
    return begin_transfer(exchange, open_file);
}

static int read_export_piece(struct exchange *exchange)
{
    struct transfer *transfer = exchange->state;
    struct buffer *body = &exchange->reply.body;
    const ssize_t size =
        perfetto_read(transfer->perfetto, buffer_extend(body, PIECE_BYTES), PIECE_BYTES, &exchange->error);

    body->size = (size_t)MAX(size, 0);
    return size < 0 ? -1 : 0;
}

static int open_export(struct exchange *exchange)
{
    const struct engine_config *config = &exchange->api->engine_config;
    struct transfer *transfer = exchange->state;
    const struct trace *trace = transfer->trace;
    AUTO_FREE char *name = document_file_name(trace, ".trace.json.gz");

    if (trace->state != TRACE_SUCCEEDED)
        return FAIL(&exchange->error, trace_state_ended(trace->state) ? ERROR_NOT_FOUND : ERROR_WRONG_STATE,
                    "trace %s is %s, and only one that has succeeded can be exported", trace->id,
                    trace_state_name(trace->state));
    xplanes_select(&transfer->xplanes, config->files, trace, &trace->files);
    for (size_t i = 0; i < transfer->xplanes.files.count; i++)
        if (check_readable(config, trace, file_list_find(&trace->files, transfer->xplanes.files.names[i]),
                           &exchange->error) < 0)
            return -1;
    if (transfer->xplanes.files.count == 0)
        return FAIL(&exchange->error, ERROR_NOT_FOUND,
                    "pathprof has not seen the files of trace %s; see its warnings", trace->id);
    if (perfetto_new(&transfer->xplanes.files, &transfer->perfetto, &exchange->error) < 0)
        return -1;
    reply_stream(exchange, "application/gzip", name, SIZE_UNKNOWN, read_export_piece);
    return 0;
}

int api_trace_perfetto(struct exchange *exchange)
{
    if (exchange_count(exchange, &exchange->api->exports, MOST_EXPORTS, "exports") < 0)
        return -1;
    return begin_transfer(exchange, open_export);
}
