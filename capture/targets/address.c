#include "capture/targets/address.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/table.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

#define HOST_BYTES 200 /* so that a file can be named after it */

static const char *const schemes[] = {
    [SCHEME_GRPC] = "grpc", [SCHEME_GRPC_DNS] = "grpc+dns",   [SCHEME_HTTP] = "http",
    [SCHEME_IFRT] = "ifrt", [SCHEME_IFRT_ALTS] = "ifrt+alts",
};

int address_split(const char *text, char **host, int *port, struct error *error)
{
    const bool bracketed = text[0] == '[';
    const char *name = text + bracketed;
    const size_t length = strspn(name, bracketed ? "0123456789abcdefABCDEF:." : HOST_CHARACTERS);
    const char *rest = name + length;
    int64_t number = -1;

    if (text_starts(rest, bracketed ? "]:" : ":")) {
        rest += 1 + bracketed;
        if (!rest[strspn(rest, "0123456789")])
            text_to_integer(rest, &number);
    }
    if (length == 0 || length > HOST_BYTES || number < 0 || number > 65535)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "\"%s\" must be HOST:PORT, such as localhost:9999 or [::1]:9999", text);
    *host = text_copy_n(name, length);
    *port = (int)number;
    return 0;
}

static int add_host(struct address *address, const char *text, struct error *error)
{
    AUTO_FREE char *host = NULL;
    int port;

    if (address_split(text, &host, &port, error) < 0)
        return -1;
    if (port == 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "%s needs a port other than 0", text);
    for (size_t i = 0; i < address->host_count; i++)
        if (text_equal(address->hosts[i], text))
            return FAIL(error, ERROR_INVALID_REQUEST, "%s is listed twice", text);
    if (address->host_count > 0 && address->scheme != SCHEME_GRPC)
        return FAIL(error, ERROR_INVALID_REQUEST, "only grpc:// takes several hosts");
    APPEND(address->hosts, address->host_count) = text_copy(text);
    return 0;
}

static int read_name_and_scheme(struct address *address, char *text, struct error *error)
{
    char *scheme = text;
    const char *name = strchr(text, '=') ? strsep(&scheme, "=") : "default";

    if (!text_is_name(name))
        return FAIL(error, ERROR_INVALID_REQUEST, "a target's name must be " TEXT_NAME_RULE);
    TEXT_PRINT(address->name, "%s", name);
    for (address->scheme = 0; address->scheme < COUNT(schemes); address->scheme++)
        if (strcasecmp(scheme, schemes[address->scheme]) == 0)
            return 0;
    return FAIL(error, ERROR_INVALID_REQUEST, "the scheme must be grpc, grpc+dns, http, ifrt or ifrt+alts");
}

int address_parse(const char *text, struct address **out, struct error *error)
{
    AUTO_ADDRESS struct address *address = NEW(struct address);
    AUTO_FREE char *copy = text_trim(text_copy(text));
    char *query = strstr(copy, "://");

    if (!query)
        return FAIL(error, ERROR_INVALID_REQUEST, "a target is [NAME=]URL, such as grpc://localhost:9999");
    *query = '\0';
    query += strlen("://");

    char *hosts = strsep(&query, "?");

    if (read_name_and_scheme(address, copy, error) < 0)
        return -1;
    address->job_writes = query != NULL;
    if (query && (address->scheme > SCHEME_GRPC_DNS || !text_equal(query, "write=job")))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "the only parameter is ?write=job, on grpc:// and grpc+dns://");
    if (text_ends(hosts, "/"))
        hosts[strlen(hosts) - 1] = '\0';
    for (char *host; (host = strsep(&hosts, ","));)
        if (add_host(address, text_trim(host), error) < 0)
            return -1;
    *out = TAKE(address);
    return 0;
}

static void add_family(const struct addrinfo *found, int family, int port, json_t *hosts)
{
    json_auto_t *seen = json_object();
    char number[NI_MAXHOST];

    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        if (at->ai_family != family ||
            getnameinfo(at->ai_addr, at->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST) != 0 ||
            json_object_get(seen, number))
            continue;
        json_object_set_new(seen, number, json_true());
        json_array_append_new(hosts, json_sprintf(family == AF_INET6 ? "[%s]:%d" : "%s:%d", number, port));
    }
}

/* A host with an address of each family is one host, so IPv6 counts only where there is no IPv4. */
static int look_up(const char *service, json_t *hosts, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    AUTO_FREE char *name = NULL;
    struct addrinfo *found;
    int port;

    if (address_split(service, &name, &port, error) < 0)
        return -1;

    const int result = getaddrinfo(name, NULL, &hints, &found);

    if (result != 0)
        return FAIL_HINT(error, ERROR_TARGET_UNREACHABLE,
                         "Check the name, and that its headless Service has pods.",
                         "the name does not resolve: %s", gai_strerror(result));
    add_family(found, AF_INET, port, hosts);
    if (json_array_size(hosts) == 0)
        add_family(found, AF_INET6, port, hosts);
    freeaddrinfo(found);
    return 0;
}

int address_resolve(const struct address *address, json_t **hosts, struct error *error)
{
    const bool by_dns = address->scheme == SCHEME_GRPC_DNS;
    json_auto_t *list = json_array();

    if (by_dns && look_up(address->hosts[0], list, error) < 0)
        return -1;
    for (size_t i = 0; !by_dns && i < address->host_count; i++)
        json_array_append_new(list, json_string(address->hosts[i]));
    *hosts = TAKE(list);
    return 0;
}

void address_release(struct address **address)
{
    if (!*address)
        return;
    for (size_t i = 0; i < (*address)->host_count; i++)
        free((*address)->hosts[i]);
    free((*address)->hosts);
    free(TAKE(*address));
}
