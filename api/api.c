#include <stdlib.h>

#include "api/handler.h"
#include "storage/database/data_dir.h"

enum {
    MOST_WORKERS = 16
};

struct announcement {
    struct api *api;
    char topic[TEXT_NAME_SIZE];
};

static void hear(void *context)
{
    AUTO_FREE struct announcement *announcement = context;

    exchanges_wake(announcement->api, announcement->topic);
}

static void announce(void *listener, const char *topic)
{
    struct announcement *announcement = NEW(struct announcement);

    announcement->api = listener;
    TEXT_PRINT(announcement->topic, "%s", topic);
    loop_post(announcement->api->loop, hear, announcement);
}

static int start(struct api *api, struct error *error)
{
    AUTO_FREE char *database = text_format("%s/" DATABASE_FILE, api->engine_config.data_dir);

    if (tracing_new(&api->engine_config, &api->tracing, error) < 0 ||
        store_open(database, STORE_READER, &api->store, error) < 0 ||
        store_open(database, STORE_READER, &api->history, error) < 0)
        return -1;
    api->engine = api->tracing->engine;
    api->targets = &api->tracing->targets;
    return engine_start(api->engine, error);
}

int api_new(const struct api_config *config, struct loop *loop, struct api **out, struct error *error)
{
    struct api *api = NEW(struct api);

    api->config = *config;
    api->engine_config = *config->engine;
    api->engine_config.announce = announce;
    api->engine_config.listener = api;
    api->loop = loop;
    api->workers = pool_new(MOST_WORKERS);
    api->historian = pool_new(1);
    if (start(api, error) < 0) {
        api_free(api);
        return -1;
    }
    *out = api;
    return 0;
}

struct tracing *api_tracing(const struct api *api)
{
    return api->tracing;
}

void api_end_waits(struct api *api)
{
    api->closing = true;
    exchanges_wake_all(api);
}

bool api_free(struct api *api)
{
    if (!api)
        return true;
    pool_free(api->workers);
    pool_free(api->historian);
    store_free(api->store);
    store_free(api->history);
    if (!tracing_free(api->tracing))
        return false;
    loop_turn(api->loop, 0); /* for the last announcements */
    for (size_t i = 0; i < CACHED_TRACES; i++)
        json_decref(api->cache[i].text);
    free(api);
    return true;
}
