/* An agent's file, written as it arrives. The engine names it, so the agent has no say in the path. */
#include <stdlib.h>

#include "api/routes.h"
#include "capture/targets/agents/agents.h"
#include "storage/files/local.h"

struct uploading {
    struct upload upload;
    char group[TEXT_NAME_SIZE];
    struct writer *writer;
};

static void uploading_clear(void *context)
{
    struct uploading *uploading = context;

    writer_release(&uploading->writer);
    free(uploading->upload.folder);
    free(uploading->upload.name);
}

static int record(struct exchange *exchange)
{
    const struct uploading *uploading = exchange->state;

    if (agents_on_uploaded(exchange->api->targets, &uploading->upload, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

static int open_writer(const struct engine_config *config, struct uploading *uploading, struct error *error)
{
    const struct upload *upload = &uploading->upload;

    if (upload->make_folder && allow_list_make_folder(config->allow_list, upload->folder, false, error) < 0)
        return -1;
    return writer_new(upload->folder, upload->name, &uploading->writer, error);
}

static int write_piece(struct exchange *exchange)
{
    struct uploading *uploading = exchange->state;

    if ((!uploading->writer && open_writer(&exchange->api->engine_config, uploading, &exchange->error) < 0) ||
        exchange_write_piece(exchange, &uploading->writer) < 0)
        return -1;
    return exchange->request.is_complete ? exchange_then(exchange, AT_ENGINE, record) : 0;
}

/* The little that has come so far is written together with the next piece. */
static int go_on(struct exchange *exchange)
{
    return exchange->request.is_complete ? exchange_then(exchange, AT_WORKER, write_piece) : 0;
}

static int wait_for_turn(struct exchange *exchange)
{
    struct uploading *uploading = exchange->state;

    TEXT_PRINT(uploading->group, "uploads/%s", uploading->upload.id);
    return exchange_take_turn(exchange, uploading->group, go_on);
}

static int ask_where(struct exchange *exchange)
{
    struct uploading *uploading = exchange->state;

    if (agents_on_upload(exchange->api->targets, &uploading->upload, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_HTTP, wait_for_turn);
}

int api_agent_file(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    struct uploading *uploading = exchange->state;

    if (uploading)
        return exchange_then(exchange, AT_WORKER, write_piece);
    uploading = exchange_state_new(exchange, sizeof *uploading, uploading_clear);
    uploading->upload = (struct upload){request->params[0], json_get_text(request->query, "agent"),
                                        (int64_t)request->declared_size};
    return exchange_then(exchange, AT_ENGINE, ask_where);
}
