/* One request and its reply, as the transport sees them. */
#pragma once

#include <sys/queue.h>

#include "api/api.h"

#define SIZE_UNKNOWN UINT64_MAX

/* The headers that we read, NULL if absent. They must last as long as the exchange. */
struct request_headers {
    const char *host, *origin, *authorization, *auth_token, *basic_password;
    const char *content_length, *transfer_encoding, *expect, *connection;
    const char *idempotency_key, *range, *preflight_method, *accept;
    const char *conflict; /* the name of one that came twice, with different values */
};

struct request {
    const char *method;
    struct request_headers headers;
    json_t *path;          /* its segments */
    const char *params[2]; /* those that stand for the route's {names} */
    json_t *query;         /* clean, if the route has a table for it */
    uint64_t declared_size;
    struct buffer body; /* for an upload, the piece that has not been taken */
    bool is_complete;   /* the body has come to its end */
    enum access granted;
};

struct exchange;

/* A stage of a handler: 0 when done, -1 with the exchange's error, or the result of exchange_then(). */
typedef int stage(struct exchange *exchange);

/* A call to make if the client closes the connection instead of sending another request. It is the
 * start of a block that run frees, or else the transport. */
struct close_hook {
    void (*run)(struct close_hook *close_hook);
};

struct reply {
    int status;
    const char *content_type;
    json_t *headers;     /* {name: value}, or NULL */
    struct buffer body;  /* for a stream, its current piece */
    json_t *shared_body; /* a string to send instead, or NULL */
    stage *next_piece;   /* set for a stream: replaces the body, and leaves it empty at the end */
    uint64_t stream_size;
    struct close_hook *close_hook; /* or NULL */
};

/* Where a stage runs. */
enum stage_place {
    AT_HTTP,
    AT_ENGINE,
    AT_WORKER,
    AT_HISTORY,   /* the thread that owns api->history */
    AFTER_COMMIT, /* on the engine's thread, once its changes are on disk; only from there */
    AFTER_WAIT,   /* on the HTTP thread; see exchange_wait() */
};

struct exchange {
    struct api *api;
    struct request request;
    struct reply reply;
    struct error error; /* once set, the reply is a problem document */

    /* The transport's. resume is called when a function below that returned false has finished, and
     * watch_client when a wait begins that a hang-up should end. */
    void (*watch_client)(struct exchange *exchange);
    void (*resume)(struct exchange *exchange);
    void *transport;

    /* The handler's. */
    const struct route *route;
    void *state;
    callback *free_state;
    json_t *held; /* values to release at the end */
    size_t *counter;
    bool in_crowd; /* one of very many that come at once, whose replies can wait for those of others */

    stage *next;
    enum stage_place place;
    size_t counted_bytes;
    const char *topic_name;
    struct topic *topic; /* while it waits */
    int64_t wait_until_ms;
    bool client_gone;
    struct timer timer;
    TAILQ_ENTRY(exchange) link;
    struct {
        const char *group;
        stage *next;
        struct turns *among; /* while it lasts */
        struct timer end;
    } turn;
};

/* Routes the request and checks its access; target is the URL as it was sent. On a refusal the error
 * is set, and the transport may skip the body. */
struct exchange *exchange_new(struct api *api, const char *method, const char *target,
                              const struct request_headers *headers);
void exchange_free(struct exchange *exchange);

/* Whether the body is a file, which can be long. */
bool exchange_is_upload(const struct exchange *exchange);

/* These return true if they have finished. Until they have, touch the exchange only with exchange_hang_up().
 */
bool exchange_take_body(struct exchange *exchange, const char *data, size_t size);
bool exchange_answer(struct exchange *exchange);
bool exchange_next_piece(struct exchange *exchange);

/* The client has gone: ends a wait. */
void exchange_hang_up(struct exchange *exchange);

/* Completes the reply, once exchange_answer() has finished. */
void exchange_seal(struct exchange *exchange);
