#include <stdlib.h>
#include <string.h>

#include "server/commands/service.h"
#include "storage/files/room.h"

#define DEFAULT_LISTEN "127.0.0.1:8642"
#define TAGGED_FLAG(flag, member, tag) \
    .tags = FLAG_VARIABLE | (tag), .name = (flag), offsetof(struct settings, member)
#define FLAG(flag, member) TAGGED_FLAG(flag, member, 0)
#define TEXT FIELD_TEXT, .max = 4096
#define LIST FIELD_ARRAY, .max = 1024

/* clang-format off */
const struct field settings_flags[] = {
    {FLAG("--listen", listen), TEXT,
     .help = "HOST:PORT\twhere to serve (" DEFAULT_LISTEN "); beyond loopback it needs a token"},
    {FLAG("--data-dir", data_dir), TEXT,
     .help = "DIR\tholds pathprof.db and traces/ ($XDG_STATE_HOME/pathprof)"},
    {TAGGED_FLAG("--target", engine.targets, FLAG_URLS), LIST,
     .help = "[NAME=]URL\ta job: grpc://HOST:PORT[,...], grpc+dns://, http:// or ifrt://"},
    {FLAG("--log-dir", log_dir), TEXT,
     .help = "LOCATION\twhere a trace goes unless it says: a folder or gs://... (traces/)"},
    {FLAG("--allow-log-dir", allowed_log_dirs), LIST,
     .help = "PREFIX\tanother place where traces may go"},
    GCS_FLAGS(struct settings),
    {FLAG("--token-file", token_files[ACCESS_FULL]), TEXT,
     .help = "FILE\tthe token that callers need; or set PATHPROF_TOKEN"},
    {FLAG("--trigger-token-file", token_files[ACCESS_TRIGGER]), TEXT,
     .help = "FILE\ta weaker token: read, start and stop, at the default location"},
    {FLAG("--agent-token-file", token_files[ACCESS_AGENT]), TEXT,
     .help = "FILE\ta token for jobs: it can do only what an agent does"},
    {FLAG("--cors-origin", cors_origins), LIST,
     .help = "ORIGIN\ta web origin whose pages may call, such as https://grafana.example"},
    {FLAG("--allow-host", allowed_hosts), LIST,
     .help = "NAME\ta Host to accept on loopback without a token"},
    {FLAG("--allow-anonymous", allow_anonymous), FIELD_BOOLEAN,
     .help = "\tlisten beyond loopback without a token"},
    {FLAG("--allow-proxy-session", engine.allow_proxy_session), FIELD_BOOLEAN,
     .help = "\tallow ifrt:// targets, whose sessions can restart Pathways workers"},
    {FLAG("--allow-network-data-dir", allow_network_data_dir), FIELD_BOOLEAN,
     .help = "\tallow the database on NFS, SMB or FUSE, where it is not safe"},
    {FLAG("--max-duration-ms", engine.max_duration_ms), FIELD_INTEGER, 1, INT32_MAX,
     DEFAULT_MAX_DURATION_MS,
     .help = "N\tthe longest trace"},
    {FLAG("--max-queued", engine.max_queued), FIELD_INTEGER, 0, INT32_MAX, 1000,
     .help = "N\tthe most traces that may wait"},
    {FLAG("--collect-timeout-ms", engine.collect_timeout_ms), FIELD_INTEGER, 1, INT32_MAX,
     DEFAULT_COLLECT_TIMEOUT_MS,
     .help = "N\tthe longest wait for a job to stop and write"},
    {FLAG("--shutdown-grace-ms", shutdown_grace_ms), FIELD_INTEGER, 0, INT32_MAX, 20000,
     .help = "N\tthe same after SIGTERM"},
    {FLAG("--read-timeout-ms", engine.read_timeout_ms), FIELD_INTEGER, 1, INT32_MAX,
     DEFAULT_READ_TIMEOUT_MS,
     .help = "N\tthe longest wait for a trace's folder to be made, and for its files to be read"},
    {FLAG("--min-free-bytes", min_free_bytes), FIELD_INTEGER, 0, INT64_MAX, ROOM_USUAL_FLOOR,
     .help = "N\twrite no trace that leaves a disk less (a tenth of it, at most 5 GiB)"},
    {FLAG("--keep-days", engine.keep_days), FIELD_NUMBER, 0, 100000,
     .help = "N\tprune local files that are older; the record stays"},
    {FLAG("--keep-bytes", engine.keep_bytes), FIELD_INTEGER, 0, INT64_MAX,
     .help = "N\tprune the oldest local files beyond this size; the record stays"},
    {FLAG("--keep-traces", engine.keep_traces), FIELD_INTEGER, 0, INT64_MAX,
     .help = "N\tprune the oldest ended traces beyond this many, with their records"},
    {FLAG("--rules", engine.rules_file), TEXT,
     .help = "FILE\trules to load, as JSON"},
    {FLAG("--max-auto-percent", engine.max_auto_percent), FIELD_NUMBER, 0, 100, 5,
     .help = "N\tthe most of an hour that alerts and rules may trace a job"},
    {FLAG("--stall-after-ms", engine.stall_after_ms), FIELD_INTEGER, 0, INT32_MAX, 60000,
     .help = "N\thow long a job may make no step before it has stalled; 0 for ever"},
    {FLAG("--notify", engine.webhooks), LIST,
     .help = "URL\ta webhook to post incidents to; its variable keeps it out of ps"},
    {FLAG("--external-url", external_url), TEXT,
     .help = "URL\twhere people reach the status page, for the links in those posts"},
    {FLAG("--mirror", mirror), TEXT,
     .help = "LOCATION\tkeeps a copy of the records, to start from: a folder or gs://..."},
    {FLAG("--mirror-timeout-ms", mirror_timeout_ms), FIELD_INTEGER, 1, INT32_MAX, 20000,
     .help = "N\tthe longest wait for that copy at the start"},
    {FLAG("--xprof-url", xprof_url), TEXT,
     .help = "URL\tan XProf server to link each trace to"},
    {FLAG("--log-format", log_format), TEXT,
     .help = "FORMAT\ttext or json (text)"},
    {FLAG("--never-exit", never_exit), FIELD_BOOLEAN,
     .help = "\tfor a sidecar: log a failure to start, and try again"},
    {0},
};
/* clang-format on */

char *settings_default_data_dir(void)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    return state && *state ? text_format("%s/pathprof", state)
           : home && *home ? text_format("%s/.local/state/pathprof", home)
                           : NULL;
}

static void add_defaults(struct settings *settings)
{
    settings->default_data_dir = settings_default_data_dir();
    settings->data_dir = settings->data_dir ? settings->data_dir : settings->default_data_dir;
    settings->listen = settings->listen ? settings->listen : DEFAULT_LISTEN;
    settings->log_format = settings->log_format ? settings->log_format : "text";
}

static bool is_web_url(const char *url)
{
    const char *host = starts_with_any(url, WORDS("http://", "https://")) ? strchr(url, '/') + 2 : "";

    return *host && *host != '/' && !strchr(url, ' ') && !text_has_control(url);
}

/* A webhook's URL is a secret, so no error repeats it. */
static int check_webhooks(const struct settings *settings, struct error *error)
{
    for (size_t i = 0; i < json_array_size(settings->engine.webhooks); i++)
        if (!is_web_url(json_string_value(json_array_get(settings->engine.webhooks, i))))
            return FAIL(
                error, ERROR_INVALID_REQUEST,
                "--notify: URL number %zu must be http://HOST... or https://HOST..., with no space; in "
                "PATHPROF_NOTIFY, write a comma of a URL as %%2C",
                i + 1);
    if (settings->external_url &&
        (!is_web_url(settings->external_url) || strpbrk(settings->external_url, "?#<>")))
        return FAIL(error, ERROR_INVALID_REQUEST, "--external-url must be http[s]://HOST[:PORT][/PATH]");
    return 0;
}

static int check(const struct settings *settings, struct error *error)
{
    size_t index;
    json_t *item;

    if (!settings->data_dir)
        return FAIL(error, ERROR_INVALID_REQUEST, "HOME is not set, so --data-dir is needed");
    if (!text_equal(settings->log_format, "text") && !text_equal(settings->log_format, "json"))
        return FAIL(error, ERROR_INVALID_REQUEST, "--log-format must be text or json");
    if (settings->xprof_url && !starts_with_any(settings->xprof_url, WORDS("http://", "https://")))
        return FAIL(error, ERROR_INVALID_REQUEST, "--xprof-url must begin with http:// or https://");
    json_array_foreach(settings->cors_origins, index, item) {
        const char *origin = json_string_value(item), *host = strstr(origin, "://");
        const char *path = host ? strchr(host + 3, '/') : NULL;

        if ((!host && !text_equal(origin, "*")) || (path && path[1]))
            return FAIL(error, ERROR_INVALID_REQUEST,
                        "--cors-origin must be SCHEME://HOST[:PORT] with no path, not %s", origin);
        if (path)
            json_array_set_new(settings->cors_origins, index, json_stringn(origin, (size_t)(path - origin)));
    }
    return check_webhooks(settings, error);
}

int settings_read(struct command_line *line, struct settings *settings, struct error *error)
{
    text_to_boolean(json_get_text(line->given, "--never-exit"), &settings->never_exit);
    if (line->operand_count > 0 && json_object_get(line->given, "--notify"))
        return FAIL(error, ERROR_INVALID_REQUEST, "it takes only flags; give each URL a --notify of its own");
    if (command_line_read(line, settings, error) < 0)
        return -1;
    add_defaults(settings);
    return check(settings, error);
}

struct settings settings_without_variables(void)
{
    struct settings settings = {.ignores_variables = true};

    fields_view(settings_flags, NULL, &settings);
    return settings;
}

void settings_clear(struct settings *settings)
{
    free(TAKE(settings->default_data_dir));
}
