#include "server/commands/collect_arguments.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "capture/targets/address.h"
#include "core/base/text.h"
#include "core/model/location.h"
#include "core/model/options.h"

const char collect_help[] =
    "Usage: pathprof collect PORT[,PORT...] DURATION_MS [--host H] [--log_dir D] [--no_perfetto_link]\n"
    "                        [--OPTION=VALUE]...\n\n"
    "Takes one trace from jax.profiler.start_server, be it JAX's or pathwaysutils', with no service.\n"
    "It takes the arguments of jax.collect_profile and pathwaysutils.collect_profile. The one difference\n"
    "is that the Python tracer is off, since it can slow, exhaust or crash a job: turn it on with\n"
    "--python_tracer_level=1. Ctrl-C stops early and keeps the data; a DURATION_MS of 0 runs until then.\n\n"
    "  --host H             the job's host (127.0.0.1)\n"
    "  --log_dir D          a folder or gs://BUCKET/PATH (a new temporary folder)\n"
    "  --no_perfetto_link   write remote.trace.json.gz, but do not wait for Perfetto to fetch it\n"
    "  --perfetto_port N    where to offer it (9001, the only port that Perfetto will fetch from)\n"
    "  --gcs MODE           how to check gs:// output, as for pathprof serve (off)\n"
    "  --OPTION=VALUE       any field of a request, such as host_tracer_level, delay_ms or session_id;\n"
    "                       any other name goes into advanced_configuration, such as tpu_trace_mode\n";

struct own_flags {
    const char *host, *log_dir, *gcs;
    bool no_perfetto_link;
    int64_t perfetto_port;
};

static const struct field own_flags[] = {
    {FIELD(struct own_flags, host), FIELD_TEXT, .max = 65536},
    {FIELD(struct own_flags, log_dir), FIELD_TEXT, .max = LOCATION_BYTES, .alias = "repository_path"},
    {FIELD(struct own_flags, gcs), FIELD_TEXT, .max = LOCATION_BYTES},
    {FIELD(struct own_flags, no_perfetto_link), FIELD_BOOLEAN},
    {FIELD(struct own_flags, perfetto_port), FIELD_INTEGER, 0, 65535, 9001},
    {0},
};

/* As Python's int(text, 0): 0x, 0o and 0b name a base, and no other number begins with 0. */
static json_t *read_integer(const char *text)
{
    const bool negative = text[0] == '-';
    const char *digits = text + (negative || text[0] == '+');
    const int mark = digits[0] == '0' ? digits[1] | 0x20 : 0;
    const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    AUTO_FREE char *plain = text_copy(base == 10 ? digits : digits + 2);
    char *end;

    for (char *mark_at; *plain && (mark_at = strchr(plain + 1, '_'));)
        memmove(mark_at, mark_at + 1, strlen(mark_at));
    errno = 0;

    const long long value = strtoll(plain, &end, base);

    if (end == plain || *end || errno || strchr("+- ", plain[0]) ||
        (base == 10 && plain[0] == '0' && value != 0))
        return NULL;
    return json_integer(negative ? -value : value);
}

static json_t *guess_value(const char *text)
{
    static const char *const words[] = {"false", "true", "f", "t", "no", "yes", "n", "y"};

    for (size_t i = 0; i < COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return json_boolean(i % 2);

    json_t *integer = read_integer(text);

    return integer ? integer : json_text(text);
}

static void add_option(struct collect_arguments *arguments, json_t *own, char *name, const char *value)
{
    const struct field *field = fields_find(option_fields, name);
    json_t *advanced = json_object_get(arguments->request, "advanced_configuration");

    text_mend(name);
    if (fields_find(own_flags, name))
        json_object_set_new(own, name, json_text(value));
    else if (field && !text_equal(field->name, "advanced_configuration"))
        json_object_set_new(arguments->request, field->name,
                            field->type <= FIELD_BOOLEAN ? guess_value(value) : json_text(value));
    else
        json_object_set_new(advanced, name, guess_value(value));
}

static void sort_arguments(int argc, char **argv, struct collect_arguments *arguments, json_t *own,
                           json_t *positional)
{
    for (int i = 1; i < argc; i++) {
        if (!text_starts(argv[i], "--")) {
            json_array_append_new(positional, json_text(argv[i]));
            continue;
        }

        AUTO_FREE char *name = text_copy(argv[i] + 2);
        char *value = name;

        strsep(&value, "=");
        if (!value && i + 1 < argc && !text_starts(argv[i + 1], "--") &&
            !text_same_name(name, "no_perfetto_link"))
            value = argv[++i];
        add_option(arguments, own, name, value ? value : "true");
    }
}

/* Each port on each host. As in JAX, a host may carry grpc:// and, in a list, a port of its own. */
static json_t *list_hosts(const char *hosts, const char *ports)
{
    AUTO_FREE char *copy = text_copy(hosts);
    json_t *list = json_array();

    for (char *rest = copy, *host; (host = strsep(&rest, ","));) {
        AUTO_FREE char *port_list = text_copy(ports);

        host += text_starts(host, "grpc://") ? strlen("grpc://") : 0;

        const char *colon = strrchr(host, ':');
        const bool bare_ipv6 = host[0] != '[' && colon != strchr(host, ':');

        if (colon && !bare_ipv6 && !text_ends(host, "]")) {
            json_array_append_new(list, json_string(host));
            continue;
        }
        for (char *more = port_list, *port; (port = strsep(&more, ","));)
            json_array_append_new(list, json_sprintf(bare_ipv6 ? "[%s]:%s" : "%s:%s", host, port));
    }
    return list;
}

static int check_hosts(const json_t *hosts, struct error *error)
{
    size_t index;
    json_t *item;

    json_array_foreach(hosts, index, item) {
        AUTO_FREE char *host = NULL;
        int port;

        if (address_split(json_string_value(item), &host, &port, error) < 0 || port == 0)
            return FAIL(error, ERROR_INVALID_REQUEST, "\"%s\" must be a host and a PORT from 1 to 65535",
                        json_string_value(item));
    }
    return 0;
}

int collect_arguments_read(int argc, char **argv, struct collect_arguments *arguments, struct error *error)
{
    json_auto_t *own = json_object(), *positional = json_array();
    struct own_flags flags;

    arguments->request = json_pack("{s{}}", "advanced_configuration");
    sort_arguments(argc, argv, arguments, own, positional);
    if (json_array_size(positional) != 2)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "it needs PORT and DURATION_MS, and all else as --OPTION=VALUE");
    if (fields_read(own_flags, own, REFUSE_UNKNOWN, &arguments->own, &flags, error) < 0)
        return -1;
    json_object_set(arguments->request, "duration_ms", json_array_get(positional, 1));
    arguments->hosts =
        list_hosts(flags.host ? flags.host : "127.0.0.1", json_string_value(json_array_get(positional, 0)));
    arguments->log_dir = flags.log_dir;
    arguments->perfetto_link = !flags.no_perfetto_link;
    arguments->perfetto_port = flags.perfetto_port;
    arguments->gcs = flags.gcs ? flags.gcs : "off";
    return check_hosts(arguments->hosts, error);
}

void collect_arguments_clear(struct collect_arguments *arguments)
{
    json_decref(arguments->hosts);
    json_decref(arguments->request);
    json_decref(arguments->own);
}
