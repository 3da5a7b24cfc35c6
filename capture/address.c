#include "capture/address.h"

#include <stdlib.h>
#include <string.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    HOST_BYTES = 200
}; /* so that a file can be named after it */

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
    address->hosts = memory_resize(address->hosts, address->host_count + 1, sizeof(char *));
    address->hosts[address->host_count++] = text_copy(text);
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

void address_release(struct address **address)
{
    if (!*address)
        return;
    for (size_t i = 0; i < (*address)->host_count; i++)
        free((*address)->hosts[i]);
    free((*address)->hosts);
    free(TAKE(*address));
}
