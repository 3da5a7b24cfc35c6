#include "server/http/clients.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "core/base/clock.h"

enum {
    SUSPENDED_FOR_EACH_MS = 512,
    CROWD_AT_ONCE = 128,
};

void clients_init(struct clients *clients, struct loop *loop, size_t most)
{
    *clients = (struct clients){.loop = loop, .most = most};
    TAILQ_INIT(&clients->awaited);
    STAILQ_INIT(&clients->resumed);
    STAILQ_INIT(&clients->resumed_crowd);
}

/* libmicrohttpd sees the socket end, and closes it. */
static void cut_off(struct client *client)
{
    free(TAKE(client->close_hook));
    shutdown(client->socket, SHUT_RDWR);
    client_await(client, 0);
}

static void sweep(void *context)
{
    struct clients *clients = context;
    const int64_t now_ms = clock_now_ms();

    for (struct client *client = TAILQ_FIRST(&clients->awaited), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (now_ms > client->deadline_ms)
            cut_off(client);
    }
    if (!TAILQ_EMPTY(&clients->awaited))
        loop_set_timer(clients->loop, &clients->sweep, now_ms + SECOND_MS, sweep, clients);
}

void client_await(struct client *client, int64_t limit_ms)
{
    struct clients *clients = client->clients;

    if (client->deadline_ms)
        TAILQ_REMOVE(&clients->awaited, client, link);
    client->deadline_ms = limit_ms ? clock_now_ms() + limit_ms : 0;
    if (!limit_ms)
        return;
    TAILQ_INSERT_TAIL(&clients->awaited, client, link);
    if (!clients->sweep.position)
        loop_set_timer(clients->loop, &clients->sweep, clock_now_ms() + SECOND_MS, sweep, clients);
}

struct client *client_new(struct clients *clients, struct MHD_Connection *connection)
{
    struct client *client = NEW(struct client);

    if (++clients->count > clients->most && !TAILQ_EMPTY(&clients->awaited))
        cut_off(TAILQ_FIRST(&clients->awaited));
    client->clients = clients;
    client->connection = connection;
    client->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client_await(client, REQUEST_MS);
    return client;
}

void client_end_request(struct client *client)
{
    exchange_free(TAKE(client->exchange));
    free(TAKE(client->target));
    MHD_free(TAKE(client->basic_password));
    client->ignored_bytes = client->piece_sent = 0;
    client->answered = client->has_piece = false;
}

void client_check_hang_up(const struct client *client)
{
    struct pollfd hang_up = {client->socket, POLLRDHUP};

    if (poll(&hang_up, 1, 0) > 0)
        shutdown(client->socket, SHUT_RD); /* a new event; what has arrived can still be read */
}

void client_free(struct client *client)
{
    if (client->close_hook)
        client->close_hook->run(client->close_hook);
    client_end_request(client);
    client_await(client, 0);
    if (--client->clients->count == 0)
        loop_clear_timer(client->clients->loop, &client->clients->sweep);
    free(client);
}

static void stop_watching(struct client *client)
{
    if (client->watched)
        loop_unwatch(client->clients->loop, client->socket);
    client->watched = false;
}

static void on_hang_up(void *context)
{
    struct client *client = context;

    if (client->watched)
        exchange_hang_up(client->exchange);
    stop_watching(client);
}

/* libmicrohttpd does not look at a connection that is suspended. */
static void watch_client(struct exchange *exchange)
{
    struct client *client = exchange->transport;

    client->hang_up = (struct watch){on_hang_up, client};
    if (!client->watched)
        client->watched =
            loop_watch(client->clients->loop, client->socket, EPOLLRDHUP, &client->hang_up) == 0;
}

static void resume_some(struct resumed *list, size_t most)
{
    for (struct client *client; most > 0 && (client = STAILQ_FIRST(list)); most--) {
        STAILQ_REMOVE_HEAD(list, in_resumed);
        client->suspended = false;
        client->clients->suspended--;
        MHD_resume_connection(client->connection);
    }
}

static void resume_next(void *context);

/* To find the connections that were resumed, libmicrohttpd goes through all that are suspended. Among
 * thousands, they are therefore resumed together every few milliseconds. */
static void resume_soon(struct clients *clients, int64_t least_ms)
{
    const int64_t pause_ms = MAX((int64_t)clients->suspended / SUSPENDED_FOR_EACH_MS, least_ms);

    if (!clients->resuming.position)
        loop_set_timer(clients->loop, &clients->resuming, clients->resumed_ms + pause_ms, resume_next,
                       clients);
}

/* Each turn of the loop serves all that are ready, so a crowd is let in by parts to keep the turns short. */
static void resume_next(void *context)
{
    struct clients *clients = context;

    clients->resumed_ms = clock_now_ms();
    resume_some(&clients->resumed, SIZE_MAX);
    resume_some(&clients->resumed_crowd, CROWD_AT_ONCE);
    if (!STAILQ_EMPTY(&clients->resumed_crowd))
        resume_soon(clients, 1);
}

static void resume(struct exchange *exchange)
{
    struct client *client = exchange->transport;
    struct clients *clients = client->clients;

    stop_watching(client);
    STAILQ_INSERT_TAIL(exchange->in_crowd ? &clients->resumed_crowd : &clients->resumed, client, in_resumed);
    resume_soon(clients, 0);
}

void client_begin_request(struct client *client, struct exchange *exchange)
{
    client->exchange = exchange;
    exchange->transport = client;
    exchange->resume = resume;
    exchange->watch_client = watch_client;
}

void client_suspend(struct client *client)
{
    client->suspended = true;
    client->clients->suspended++;
    MHD_suspend_connection(client->connection);
}
