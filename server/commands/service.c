#include "server/commands/service.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture/notify/notify.h"
#include "capture/tracing.h"
#include "core/base/log.h"
#include "core/model/location.h"
#include "server/http/http.h"
#include "storage/database/data_dir.h"
#include "storage/files/room.h"

enum {
    TOKEN_BYTES = 4096,
    WIND_DOWN_TICK_MS = 2
};

struct service {
    const struct settings *settings;
    char *tokens[TOKEN_COUNT], *data_dir, *log_dir, *own_url;
    int lock;
    struct listener listener;
    struct allow_list *allow_list;
    struct files *files;
    struct mirror *mirror;
    struct api *api;
    struct http *http;
};

static const char *variable(const struct settings *settings, const char *name)
{
    const char *value = settings->ignores_variables ? NULL : getenv(name);

    return value && value[strspn(value, " \t\r\n")] ? value : NULL;
}

static const struct token_source {
    const char *flag, *variable, *other_variable;
} token_sources[TOKEN_COUNT] = {
    [ACCESS_FULL] = {"--token-file", "PATHPROF_TOKEN", "PATHWAYS_PROFILING_AUTH_TOKEN"},
    [ACCESS_TRIGGER] = {"--trigger-token-file", "PATHPROF_TRIGGER_TOKEN"},
    [ACCESS_AGENT] = {"--agent-token-file", "PATHPROF_AGENT_TOKEN"},
};

/* The token stays NULL if nothing gives one. */
static int read_token(const struct settings *settings, enum access access, char **out, struct error *error)
{
    const struct token_source *source = &token_sources[access];
    const char *path = settings->token_files[access];

    if (!path) {
        const char *given =
            settings->tokens[access] ? settings->tokens[access] : variable(settings, source->variable);

        given = given || !source->other_variable ? given : variable(settings, source->other_variable);
        *out = given ? text_trim(text_copy(given)) : NULL;
        return 0;
    }
    if (text_from_file(path, TOKEN_BYTES, out, error) < 0)
        return FAIL_IN(error, "%s", source->flag);
    if (!**out || text_has_control(*out))
        return FAIL(error, ERROR_INVALID_REQUEST, "%s: %s must hold a token, on one line", source->flag,
                    path);
    return 0;
}

static int read_tokens(struct service *service, struct error *error)
{
    char **tokens = service->tokens;

    for (enum access access = ACCESS_FULL; access < TOKEN_COUNT; access++) {
        const struct token_source *source = &token_sources[access];

        if (read_token(service->settings, access, &tokens[access], error) < 0)
            return -1;
        if (tokens[access] && !tokens[ACCESS_FULL])
            return FAIL(error, ERROR_INVALID_REQUEST,
                        "%s (or %s) limits nothing unless there is a full token too; set --token-file",
                        source->flag, source->variable);
        for (enum access other = ACCESS_FULL; other < access; other++)
            if (text_equal(tokens[access], tokens[other]))
                return FAIL(error, ERROR_INVALID_REQUEST,
                            "%s and %s have the same token; give each a different one",
                            token_sources[other].flag, source->flag);
    }
    return 0;
}

/* pathwaysutils' own list, of gs:// prefixes with commas between. */
static int allow_pathways_buckets(const struct settings *settings, struct allow_list *list,
                                  struct error *error)
{
    static const char name[] = "PATHWAYS_PROFILING_ALLOWED_GCS_BUCKETS";
    AUTO_FREE char *buckets = text_copy(variable(settings, name));

    for (char *rest = buckets, *bucket; (bucket = strsep(&rest, ","));) {
        if (*text_trim(bucket) && !location_in_bucket(bucket))
            return FAIL(error, ERROR_INVALID_REQUEST, "%s: \"%s\" must begin with gs://", name, bucket);
        if (*bucket && allow_list_add(list, bucket, true, NULL, error) < 0)
            return FAIL_IN(error, "%s", name);
    }
    return 0;
}

static int allow_locations(struct service *service, struct error *error)
{
    const struct settings *settings = service->settings;
    AUTO_FREE char *traces = text_format("%s/" TRACES_FOLDER, service->data_dir);

    if (allow_list_add(service->allow_list, traces, false, settings->log_dir ? NULL : &service->log_dir,
                       error) < 0 ||
        (settings->log_dir &&
         allow_list_add(service->allow_list, settings->log_dir, false, &service->log_dir, error) < 0))
        return FAIL_IN(error, "--log-dir");
    allow_list_keep_to_bucket(service->allow_list, service->log_dir);
    FOREACH_ITEM(prefix, settings->allowed_log_dirs) {
        if (allow_list_add(service->allow_list, json_string_value(prefix), true, NULL, error) < 0)
            return FAIL_IN(error, "--allow-log-dir");
    }
    return allow_pathways_buckets(settings, service->allow_list, error);
}

static int claim_data_dir(struct service *service, struct error *error)
{
    if (location_resolve(service->settings->data_dir, &service->data_dir, error) < 0)
        return FAIL_IN(error, "--data-dir");
    if (location_in_bucket(service->data_dir))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "--data-dir must be a local folder; traces go to a bucket with --log-dir");
    service->lock = data_dir_lock(service->data_dir, service->settings->allow_network_data_dir, error);
    if (service->lock < 0)
        return -1;
    data_dir_make_private(service->data_dir);
    return 0;
}

/* The signals wait for the loop, which does not turn yet. */
static bool is_told_to_stop(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 && (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

static int open_mirror(struct service *service, struct error *error)
{
    const struct settings *settings = service->settings;

    if (!settings->mirror || !*settings->mirror)
        return 0;
    if (mirror_new(settings->mirror, service->files, service->data_dir, &service->mirror, error) < 0)
        return FAIL_IN(error, "--mirror");
    return mirror_restore(service->mirror, settings->mirror_timeout_ms, is_told_to_stop, error);
}

static char *find_own_url(const struct service *service)
{
    const char *given = service->settings->external_url, *url = service->listener.url;
    char host[HOST_NAME_MAX + 1] = "";

    if (given)
        return text_copy_n(given, strlen(given) - text_ends(given, "/"));
    if (starts_with_any(url, WORDS("http://0.0.0.0:", "http://[::]:", "http://:")) &&
        gethostname(host, HOST_NAME_MAX) == 0)
        return text_format("http://%s%s", host, strrchr(url, ':'));
    return text_copy(url);
}

static int start_api(struct service *service, struct loop *loop, size_t most_clients, struct error *error)
{
    const struct settings *settings = service->settings;
    struct engine_config engine = settings->engine;

    engine.data_dir = service->data_dir;
    engine.log_dir = service->log_dir;
    engine.allow_list = service->allow_list;
    engine.files = service->files;
    engine.target_token = variable(settings, "PATHWAYS_PROFILING_AUTH_TOKEN");
    engine.own_url = service->own_url = find_own_url(service);
    engine.mirror = service->mirror;

    const struct api_config api = {
        .engine = &engine,
        .tokens = service->tokens,
        .cors_origins = settings->cors_origins,
        .allowed_hosts = settings->allowed_hosts,
        .check_host = service->listener.on_loopback && !service->tokens[ACCESS_FULL],
        .xprof_url = settings->xprof_url,
        .most_waiting = most_clients * 7 / 8, /* so that there is always room to ask /healthz */
    };

    return api_new(&api, loop, &service->api, error);
}

/* The engine comes late, so that no trace starts in a process that then cannot listen. */
static int start(struct service *service, struct loop *loop, struct error *error)
{
    const struct settings *settings = service->settings;
    const size_t most_clients = http_most_clients();

    room_set_floor(settings->min_free_bytes);
    if (read_tokens(service, error) < 0 || files_new(&settings->gcs, &service->files, error) < 0 ||
        claim_data_dir(service, error) < 0 || allow_locations(service, error) < 0 ||
        listener_open(settings->listen, service->tokens[ACCESS_FULL] || settings->allow_anonymous,
                      &service->listener, error) < 0 ||
        open_mirror(service, error) < 0 || start_api(service, loop, most_clients, error) < 0 ||
        http_new(service->api, loop, service->listener.socket, most_clients, &service->http, error) < 0)
        return -1;
    service->listener.socket = -1;
    mirror_start(service->mirror);
    log_info("pathprof " PATHPROF_VERSION " is listening on %s with its data in %s", service->listener.url,
             service->data_dir);
    return 0;
}

int service_new(const struct settings *settings, struct loop *loop, struct service **out, struct error *error)
{
    struct service *service = NEW(struct service);

    *service = (struct service){settings, .lock = -1, .listener.socket = -1, .allow_list = allow_list_new()};
    if (start(service, loop, error) < 0) {
        service_free(service);
        return -1;
    }
    *out = service;
    return 0;
}

struct tracing *service_tracing(const struct service *service)
{
    return api_tracing(service->api);
}

const char *service_url(const struct service *service)
{
    return service->listener.url;
}

/* Agents deliver over HTTP, so serving goes on until the engine is down. */
void service_run(struct service *service, const int *stop)
{
    struct engine *engine = service_tracing(service)->engine;

    while (!*stop)
        http_turn(service->http, -1);
    log_info("shutting down");
    notifier_wind_down(service_tracing(service)->targets.notifier);
    engine_wind_down(engine, service->settings->shutdown_grace_ms);
    while (!engine_is_down(engine))
        http_turn(service->http, WIND_DOWN_TICK_MS);
}

bool service_free(struct service *service)
{
    const bool is_idle = http_free(service->http) && api_free(service->api);
    const bool is_mirrored = mirror_finish(service->mirror);

    if (!is_idle)
        return false;
    descriptor_release(&service->listener.socket);
    descriptor_release(&service->lock);
    if (!is_mirrored)
        return false;
    mirror_free(service->mirror);
    files_free(service->files);
    allow_list_free(service->allow_list);
    for (size_t i = 0; i < TOKEN_COUNT; i++)
        free(service->tokens[i]);
    free(service->data_dir);
    free(service->log_dir);
    free(service->own_url);
    free(service);
    return true;
}
