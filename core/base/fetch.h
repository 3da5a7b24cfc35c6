/* One blocking HTTP request, on libcurl. */
#pragma once

#include <stdbool.h>

#include "core/base/input.h"
#include "core/base/text.h"

struct fetch {
    const char *url;
    const char *json_body; /* makes it a POST */
    const char *token;     /* sent as a Bearer token */
    const char *header;    /* one more, as "Name: value" */
    bool direct;           /* ignore the proxy variables */
    size_t most_bytes;     /* of the reply */
    int64_t connect_ms;
    int64_t stall_seconds; /* give up when nothing arrives for this long; 0 waits for ever */
    /* Asked at least every 100 ms, with whether the request has gone out; true gives up. May be NULL. */
    bool (*abandon)(void *context, bool sent);
    /* Takes the body of a 200 piece by piece, in place of the reply and without a limit. May be NULL. */
    void (*take)(void *context, uint64_t offset, const void *data, size_t size);
    void *context;
    struct input *upload; /* makes it a POST of these bytes */
    const char *method;   /* another than GET or POST */
    bool is_secret;       /* no error names the host, and the reply, which may repeat the URL, is dropped */
};

/* Keeps a connection from one request to the next. One thread uses it at a time. */
struct fetcher;

#define AUTO_FETCHER AUTO(fetcher_release)

struct fetcher *fetcher_new(void);
void fetcher_release(struct fetcher **fetcher);

/* The reply's status, with its body in reply. Fails with ERROR_TARGET_UNREACHABLE if the connection
 * failed, ERROR_TARGET_ERROR for a reply that is not HTTP or too long, ERROR_TIMEOUT if abandoned. */
int fetcher_run(struct fetcher *fetcher, const struct fetch *fetch, struct buffer *reply,
                struct error *error);

/* What the last reply's Retry-After asked for, or 0. */
int64_t fetcher_retry_after_seconds(const struct fetcher *fetcher);
