/* About the service itself: its page, its metrics and its health. */
#include <string.h>

#include "api/assets.h"
#include "api/routes.h"
#include "capture/tracing.h"

#define OPENAPI_FILE "openapi.json"

const struct asset *asset_named(const char *name)
{
    const struct asset *asset = assets;

    while (asset->name && !text_equal(asset->name, name))
        asset++;
    return asset->name ? asset : NULL;
}

bool asset_is_of_page(const char *name)
{
    return asset_named(name) && !text_equal(name, OPENAPI_FILE);
}

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < COUNT(types); i++)
        if (text_ends(name, types[i][0]))
            return types[i][1];
    return JSON_TYPE;
}

static int send_asset(struct exchange *exchange, const char *name)
{
    const struct asset *asset = asset_named(name);

    return reply_text(exchange, 200, type_of(name), (const char *)asset->data, asset->size);
}

int api_openapi(struct exchange *exchange)
{
    return send_asset(exchange, OPENAPI_FILE);
}

int api_asset(struct exchange *exchange)
{
    const char *name = exchange->request.params[0];

    if (text_equal(name, SIGN_IN_FILE))
        return access_reply_sign_in(exchange, 200);
    reply_header(exchange, "Content-Security-Policy",
                 "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
                 "frame-ancestors 'none'");
    return send_asset(exchange, name ? name : "index.html");
}

int api_metrics(struct exchange *exchange)
{
    AUTO_FREE char *text = metrics_render(exchange->api->tracing);

    return reply_text(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", text, strlen(text));
}

int api_healthz(struct exchange *exchange)
{
    return reply_take_json(exchange, 200, json_pack("{ss}", "status", "ok"));
}

/* It needs no token, so it gives no details. */
int api_readyz(struct exchange *exchange)
{
    const struct api *api = exchange->api;

    if (!engine_is_ready(api->engine) || store_is_damaged(api->store) || store_is_damaged(api->history))
        return FAIL_HINT(&exchange->error, ERROR_STORAGE, "The log says which.",
                         "the database cannot be written or is corrupt, or pathprof is shutting down");

    const struct notifier *notifier = api->targets->notifier;
    const struct mirror *mirror = engine_config(api->engine)->mirror;
    const char *posting = notifier_failing(notifier) ? "failing" : "ok";

    /* Neither makes it unready: that would keep the jobs from their service. */
    return reply_take_json(exchange, 200,
                           json_pack("{ss ss* ss*}", "status", "ok", "notify", notifier ? posting : NULL,
                                     "mirror", mirror ? mirror_state_names[mirror_state(mirror)] : NULL));
}
