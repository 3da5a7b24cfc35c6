/* An agent's file, written as it arrives. The engine names it, so the agent has no say in the path. */
#include <stdlib.h>

#include "api/routes.h"
#include "capture/targets/agents/events.h"
#include "storage/files/local.h"

struct upload {
    char *folder, *name;
    struct writer *writer;
    bool complete; /* the piece at hand is the last */
};

static void upload_clear(void *context)
{
    struct upload *upload = context;

    writer_release(&upload->writer);
    free(upload->folder);
    free(upload->name);
}

static int record(struct exchange *exchange)
{
    const struct upload *upload = exchange->state;
    const struct request *request = &exchange->request;

    if (agents_on_uploaded(exchange->api->engine, request->params[0], json_get_text(request->query, "agent"),
                           upload->name, (int64_t)request->declared_size, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

static int write_piece(struct exchange *exchange)
{
    struct upload *upload = exchange->state;
    AUTO_BUFFER struct buffer piece = exchange->request.body;

    exchange->request.body = (struct buffer){0};
    if ((!upload->writer &&
         writer_new(upload->folder, upload->name, &upload->writer, &exchange->error) < 0) ||
        writer_add(upload->writer, piece.data, piece.size, &exchange->error) < 0 ||
        (upload->complete && writer_finish(upload->writer, &exchange->error) < 0)) {
        writer_release(&upload->writer); /* at once, in case the disk is full */
        return -1;
    }
    return upload->complete ? exchange_then(exchange, AT_ENGINE, record) : 0;
}

static int ask_where(struct exchange *exchange)
{
    struct upload *upload = exchange->state;
    const struct request *request = &exchange->request;

    if (agents_on_upload(exchange->api->engine, request->params[0], json_get_text(request->query, "agent"),
                         (int64_t)request->declared_size, &upload->folder, &upload->name,
                         &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_WORKER, write_piece);
}

static int take(struct exchange *exchange, bool complete)
{
    struct upload *upload =
        exchange->state ? exchange->state : exchange_state_new(exchange, sizeof *upload, upload_clear);

    upload->complete = complete;
    return upload->folder ? exchange_then(exchange, AT_WORKER, write_piece)
                          : exchange_then(exchange, AT_ENGINE, ask_where);
}

int api_upload_piece(struct exchange *exchange)
{
    return take(exchange, false);
}

int api_upload_finish(struct exchange *exchange)
{
    return take(exchange, true);
}
