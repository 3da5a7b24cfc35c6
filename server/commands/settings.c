#include "server/commands/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/fields.h"
#include "core/base/text.h"

#define DEFAULT_LISTEN "127.0.0.1:8642"
#define FLAG(name, member) name, offsetof(struct settings, member)
#define TEXT FIELD_TEXT, .max = 4096
#define LIST FIELD_ARRAY, .max = 1024

/* clang-format off */
static const struct field flags[] = {
    {FLAG("--listen", listen), TEXT,
     .help = "HOST:PORT\twhere to serve (" DEFAULT_LISTEN "); beyond loopback it needs a token"},
    {FLAG("--data-dir", data_dir), TEXT,
     .help = "DIR\tholds pathprof.db and traces/ ($XDG_STATE_HOME/pathprof)"},
    {FLAG("--target", targets), LIST,
     .help = "[NAME=]URL\ta job: grpc://HOST:PORT[,...], grpc+dns://, http:// or ifrt://"},
    {FLAG("--log-dir", log_dir), TEXT,
     .help = "LOCATION\twhere a trace goes unless it says: a folder or gs://... (traces/)"},
    {FLAG("--allow-log-dir", allowed_log_dirs), LIST,
     .help = "PREFIX\tanother place where traces may go"},
    {FLAG("--gcs", gcs), TEXT,
     .help = "MODE\thow to read gs://: metadata, token-file:FILE, anonymous or off (off)"},
    {FLAG("--token-file", token_file), TEXT,
     .help = "FILE\tthe token that callers need; or set PATHPROF_TOKEN"},
    {FLAG("--trigger-token-file", trigger_token_file), TEXT,
     .help = "FILE\ta weaker token: read, start and stop, at the default location"},
    {FLAG("--cors-origin", cors_origins), LIST,
     .help = "ORIGIN\ta web origin whose pages may call, such as https://grafana.example"},
    {FLAG("--allow-host", allowed_hosts), LIST,
     .help = "NAME\ta Host to accept on loopback without a token"},
    {FLAG("--allow-anonymous", allow_anonymous), FIELD_BOOLEAN,
     .help = "\tlisten beyond loopback without a token"},
    {FLAG("--allow-proxy-session", allow_proxy_session), FIELD_BOOLEAN,
     .help = "\tallow ifrt:// targets, whose sessions can restart Pathways workers"},
    {FLAG("--allow-network-data-dir", allow_network_data_dir), FIELD_BOOLEAN,
     .help = "\tallow the database on NFS, SMB or FUSE, where it is not safe"},
    {FLAG("--max-duration-ms", max_duration_ms), FIELD_INTEGER, 1, INT32_MAX, DEFAULT_MAX_DURATION_MS,
     .help = "N\tthe longest trace"},
    {FLAG("--max-queued", max_queued), FIELD_INTEGER, 0, INT32_MAX, 1000,
     .help = "N\tthe most traces that may wait"},
    {FLAG("--collect-timeout-ms", collect_timeout_ms), FIELD_INTEGER, 1, INT32_MAX, DEFAULT_COLLECT_TIMEOUT_MS,
     .help = "N\tthe longest wait for a job to stop and write"},
    {FLAG("--shutdown-grace-ms", shutdown_grace_ms), FIELD_INTEGER, 0, INT32_MAX, 20000,
     .help = "N\tthe same after SIGTERM"},
    {FLAG("--keep-days", keep_days), FIELD_NUMBER, 0, 100000,
     .help = "N\tprune local files that are older; the record stays"},
    {FLAG("--keep-bytes", keep_bytes), FIELD_INTEGER, 0, INT64_MAX,
     .help = "N\tprune the oldest local files beyond this size; the record stays"},
    {FLAG("--keep-traces", keep_traces), FIELD_INTEGER, 0, INT64_MAX,
     .help = "N\tprune the oldest ended traces beyond this many, with their records"},
    {FLAG("--rules", rules), TEXT,
     .help = "FILE\trules to load, as JSON"},
    {FLAG("--max-auto-percent", max_auto_percent), FIELD_NUMBER, 0, 100, 5,
     .help = "N\tthe most of an hour that alerts and rules may trace a job"},
    {FLAG("--xprof-url", xprof_url), TEXT,
     .help = "URL\tan XProf server to link each trace to"},
    {FLAG("--log-format", log_format), TEXT,
     .help = "FORMAT\ttext or json (text)"},
    {FLAG("--never-exit", never_exit), FIELD_BOOLEAN,
     .help = "\tfor a sidecar: log a failure to start, and try again"},
    {0},
};
/* clang-format on */

void settings_print_help(FILE *stream)
{
    fputs("Usage: pathprof serve [FLAGS]\n\n"
          "Serves the HTTP API and the status page. A job that runs the agent needs no flag.\n"
          "Each flag is also a variable: --data-dir is PATHPROF_DATA_DIR. Flags win.\n\n",
          stream);
    for (const struct field *flag = flags; flag->name; flag++) {
        const char *meaning = strchr(flag->help, '\t');
        AUTO_FREE char *usage = text_format("%s %.*s", flag->name, (int)(meaning - flag->help), flag->help);

        fprintf(stream, "  %-26s %s", usage, meaning + 1);
        if (flag->fallback != 0)
            fprintf(stream, " (%.0f)", flag->fallback);
        fputs(flag->type == FIELD_ARRAY ? "; repeatable\n" : "\n", stream);
    }
}

static void add_value(json_t *given, const struct field *flag, const char *value)
{
    if (flag->type != FIELD_ARRAY) {
        json_object_set_new(given, flag->name, json_text(value));
        return;
    }
    if (!json_object_get(given, flag->name))
        json_object_set_new(given, flag->name, json_array());
    json_array_append_new(json_object_get(given, flag->name), json_text(value));
}

/* Reads on after a mistake, so that a later --never-exit is still seen. */
static void read_arguments(int argc, char **argv, json_t *given, struct error *mistake)
{
    for (int i = 1; i < argc; i++) {
        AUTO_FREE char *name = text_copy_n(argv[i], strcspn(argv[i], "="));
        const struct field *flag = name[0] == '-' ? fields_find(flags, name) : NULL;
        const char *value = argv[i][strlen(name)] ? argv[i] + strlen(name) + 1 : NULL;

        if (flag && !value && flag->type == FIELD_BOOLEAN)
            value = "true";
        else if (flag && !value && i + 1 < argc && !text_starts(argv[i + 1], "--"))
            value = argv[++i];
        if (flag && value)
            add_value(given, flag, value);
        else if (flag && !mistake->code)
            error_set(mistake, ERROR_INVALID_REQUEST, "%s needs a value", flag->name);
        else if (!mistake->code)
            error_set(mistake, ERROR_UNKNOWN_FIELD, "there is no flag %s; the nearest is %s", name,
                      fields_nearest(flags, name)->name);
    }
}

/* A list is split at white space, and at commas except between the hosts of a target. */
static void add_list(json_t *given, const struct field *flag, const char *text)
{
    const bool targets = flag->offset == offsetof(struct settings, targets);
    AUTO_FREE char *copy = text_copy(text);

    for (char *comma = copy; (comma = strchr(comma, ',')); comma++)
        if (!targets || memmem(comma + 1, strcspn(comma + 1, ","), "://", 3))
            *comma = ' ';
    /* PATHPROF_TARGET is also the agent's name for its job, and then none of our business. */
    for (char *rest = copy, *item; (item = strsep(&rest, " \t\r\n"));)
        if (*item && (!targets || strchr(text, ':')))
            add_value(given, flag, item);
}

static void read_environment(json_t *given, struct error *mistake)
{
    for (const struct field *flag = flags; flag->name; flag++) {
        AUTO_FREE char *name = text_format("PATHPROF%s", flag->name + 1);

        for (char *c = name; *c; c++)
            *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));

        const char *value = getenv(name);
        json_auto_t *one = json_object(), *clean = NULL;

        if (!value || json_object_get(given, flag->name))
            continue;
        (flag->type == FIELD_ARRAY ? add_list : add_value)(one, flag, value);
        json_object_update(given, one);
        if (!mistake->code && fields_clean(flags, one, REFUSE_UNKNOWN, &clean, mistake) < 0)
            error_prefix(mistake, "%s", name);
    }
}

static void add_defaults(json_t *clean)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    AUTO_FREE char *data_dir = state && *state ? text_format("%s/pathprof", state)
                               : home && *home ? text_format("%s/.local/state/pathprof", home)
                                               : NULL;

    json_object_update_missing_new(clean,
                                   json_pack("{ss ss ss so}", "--listen", DEFAULT_LISTEN, "--gcs", "off",
                                             "--log-format", "text", "--data-dir", json_text(data_dir)));
}

static int check(const struct settings *settings, struct error *error)
{
    size_t index;
    json_t *item;

    if (!settings->data_dir)
        return FAIL(error, ERROR_INVALID_REQUEST, "HOME is not set, so --data-dir is needed");
    if (!text_equal(settings->log_format, "text") && !text_equal(settings->log_format, "json"))
        return FAIL(error, ERROR_INVALID_REQUEST, "--log-format must be text or json");
    if (settings->xprof_url && !text_starts(settings->xprof_url, "http://") &&
        !text_starts(settings->xprof_url, "https://"))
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
    return 0;
}

int settings_read(int argc, char **argv, struct settings *settings, struct error *error)
{
    json_auto_t *given = json_object();
    struct error mistake = {0};

    read_arguments(argc, argv, given, &mistake);
    read_environment(given, &mistake);
    text_to_boolean(json_get_text(given, "--never-exit"), &settings->never_exit);
    if (mistake.code) {
        *error = mistake;
        return -1;
    }
    if (fields_clean(flags, given, REFUSE_UNKNOWN, &settings->storage, error) < 0)
        return -1;
    add_defaults(settings->storage);
    fields_view(flags, settings->storage, settings);
    return check(settings, error);
}

void settings_clear(struct settings *settings)
{
    json_decref(TAKE(settings->storage));
}
