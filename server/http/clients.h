/* The open connections. libmicrohttpd times out only those that are idle, and stops accepting when it is
 * full, so this ends the ones that drip their request and makes room for new ones. */
#pragma once

#include <microhttpd.h>

#include "api/exchange.h"

enum {
    REQUEST_MS = 10000,    /* for a request's headers and body to arrive */
    KEEP_ALIVE_MS = 60000, /* for the next request to begin */
};

struct client {
    struct clients *clients;
    struct MHD_Connection *connection;
    int socket;
    int64_t deadline_ms; /* 0 while we are the ones at work */
    TAILQ_ENTRY(client) link;

    struct close_hook *close_hook; /* left by the last reply */

    /* The current request. */
    char *target, *basic_password;
    struct exchange *exchange;
    bool keeps_alive;
    uint64_t ignored_bytes;
    size_t piece_sent;
    bool suspended, watched, answered, has_piece;
    struct watch hang_up;
    STAILQ_ENTRY(client) in_resumed;
};

struct clients {
    struct loop *loop;
    TAILQ_HEAD(, client) awaited; /* those with a deadline, longest waited for first */
    size_t count, most, suspended;
    struct timer sweep;

    /* Those whose exchange has finished its stage, of which libmicrohttpd has yet to be told. */
    STAILQ_HEAD(resumed, client) resumed, resumed_crowd;
    struct timer resuming;
    int64_t resumed_ms;
};

void clients_init(struct clients *clients, struct loop *loop, size_t most);
struct client *client_new(struct clients *clients, struct MHD_Connection *connection);
void client_free(struct client *client);

/* Gives the client this long to do its part, or with 0 as long as it likes. */
void client_await(struct client *client, int64_t limit_ms);

/* The client owns the exchange until the request ends. */
void client_begin_request(struct client *client, struct exchange *exchange);
void client_end_request(struct client *client);

/* libmicrohttpd misses a hang-up that arrives together with data. This makes it look again. */
void client_check_hang_up(const struct client *client);

/* Sets the connection aside until the exchange has finished its stage. */
void client_suspend(struct client *client);
