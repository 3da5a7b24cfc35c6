#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "capture/targets/address.h"
#include "core/base/text.h"
#include "core/model/location.h"
#include "core/model/options.h"
#include "server/commands/commands.h"

#define FLAG(member) "--" #member, offsetof(struct collect_arguments, member)

const struct field collect_flags[] = {
    {FLAG(host), FIELD_TEXT, .max = 65536, .help = "H\tthe job's host (127.0.0.1)"},
    {FLAG(log_dir), FIELD_TEXT, .max = LOCATION_BYTES, .alias = "--repository_path",
     .help = "D\ta folder or gs://BUCKET/PATH (a new temporary folder)"},
    {FLAG(no_perfetto_link), FIELD_BOOLEAN,
     .help = "\twrite remote.trace.json.gz, but do not wait for Perfetto to fetch it"},
    {FLAG(perfetto_port), FIELD_INTEGER, 0, 65535, 9001,
     .help = "N\twhere to offer it; Perfetto fetches only from the default"},
    GCS_FLAGS(struct collect_arguments),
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

static void add_option(struct collect_arguments *arguments, const char *name, const char *value)
{
    const struct field *field = fields_find(option_fields, name);
    json_t *advanced = json_object_get(arguments->request, "advanced_configuration");

    if (field && !text_equal(field->name, "advanced_configuration"))
        json_object_set_new(arguments->request, field->name,
                            field->type <= FIELD_BOOLEAN ? guess_value(value) : json_text(value));
    else
        json_object_set_new(advanced, name, guess_value(value));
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
    FOREACH_ITEM(item, hosts) {
        AUTO_FREE char *host = NULL;
        int port;

        if (address_split(json_string_value(item), &host, &port, error) < 0 || port == 0)
            return FAIL(error, ERROR_INVALID_REQUEST, "\"%s\" must be a host and a PORT from 1 to 65535",
                        json_string_value(item));
    }
    return 0;
}

int collect_arguments_read(struct command_line *line, struct collect_arguments *arguments,
                           struct error *error)
{
    if (command_line_read(line, arguments, error) < 0)
        return -1;

    json_auto_t *ports = json_text(line->operands[0]);

    arguments->request = json_pack("{s{}}", "advanced_configuration");
    FOREACH_MEMBER(name, value, line->others) {
        add_option(arguments, name, json_string_value(value));
    }
    json_object_set_new(arguments->request, "duration_ms", json_text(line->operands[1]));
    arguments->hosts = list_hosts(arguments->host ? arguments->host : "127.0.0.1", json_string_value(ports));
    return check_hosts(arguments->hosts, error);
}

void collect_arguments_clear(struct collect_arguments *arguments)
{
    json_decref(arguments->hosts);
    json_decref(arguments->request);
}
