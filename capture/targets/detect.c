/* Finds out which route leads to a job. */
#include "capture/targets/address.h"
#include "capture/targets/drivers/profiler.h"
#include "core/base/fetch.h"

static bool speaks_http(const char *host)
{
    AUTO_FREE char *url = text_format("http://%s/profiling", host);
    const struct fetch fetch = {url, .direct = true, .most_bytes = 65536, .connect_ms = 500,
                                .stall_seconds = 1};
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    struct error ignored;

    return fetcher_run(fetcher, &fetch, &reply, &ignored) > 0;
}

char *detect_target(const json_t *hosts)
{
    const char *first = json_string_value(json_array_get(hosts, 0));
    AUTO_FREE char *name = NULL;
    struct buffer url = {0};
    struct error ignored;
    int port;

    /* gRPC is tried first, since a gRPC server logs an error for a request in HTTP/1. */
    if (json_array_size(hosts) == 1 && address_split(first, &name, &port, &ignored) == 0 &&
        !profiler_is_at(first) && speaks_http(first))
        return text_format("http://%s", first);
    FOREACH_ITEM(host, hosts) {
        buffer_print(&url, "%s%s", url.size ? "," : "grpc://", json_string_value(host));
    }
    return url.data;
}
