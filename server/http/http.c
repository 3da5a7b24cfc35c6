#include "server/http/http.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "server/http/clients.h"

enum {
    MOST_CLIENTS = 16384,
    SPARE_CLIENTS = 64,      /* accepted while the ones that they displace are closing */
    CLIENT_BYTES = 16 << 10, /* for a connection's headers and buffers */
    MOST_IGNORED_BYTES =
        8 << 20, /* of a refused body: a client that is still sending cannot read our answer */
    STREAM_BLOCK_BYTES = 128 << 10,
    CLOSING_MS = 2000,
    STALL_SECONDS = 75, /* for an upload or a download in which nothing moves */
};

struct http {
    struct api *api;
    struct MHD_Daemon *daemon;
    struct clients clients;
    struct watch activity;
};

size_t http_most_clients(void)
{
    struct rlimit limit = {1024, 1024};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, 4 * MOST_CLIENTS);
    setrlimit(RLIMIT_NOFILE, &limit);
    /* The rest are for files, and for the connections to jobs. */
    return MIN(limit.rlim_cur * 3 / 4 - MIN(SPARE_CLIENTS, limit.rlim_cur / 4), MOST_CLIENTS);
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *client = client_new(&http->clients, connection);
    else
        client_free(*client);
}

/* The only place where the URL is still as it was sent. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *connection)
{
    struct client *client = client_of(connection);

    (void)context;
    client_end_request(client);
    free(TAKE(client->close_hook));
    client->target = text_copy(target ? target : "");
    client_await(client, REQUEST_MS);
    return client;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **request,
                         enum MHD_RequestTerminationCode code)
{
    (void)context, (void)request, (void)code;
    client_end_request(client_of(connection));
    client_await(client_of(connection), KEEP_ALIVE_MS);
}

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    struct request_headers *headers = context;
    const struct {
        const char *name, **value;
    } wanted[] = {
        {"Host", &headers->host},
        {"Origin", &headers->origin},
        {"Authorization", &headers->authorization},
        {"X-Auth-Token", &headers->auth_token},
        {"Content-Length", &headers->content_length},
        {"Transfer-Encoding", &headers->transfer_encoding},
        {"Connection", &headers->connection},
        {"Expect", &headers->expect},
        {"Idempotency-Key", &headers->idempotency_key},
        {"Range", &headers->range},
        {"Access-Control-Request-Method", &headers->preflight_method},
    };

    (void)kind;
    for (size_t i = 0; i < COUNT(wanted); i++) {
        if (strcasecmp(name, wanted[i].name) != 0)
            continue;
        if (*wanted[i].value && !text_equal(*wanted[i].value, value))
            headers->conflict = wanted[i].name;
        *wanted[i].value = value;
    }
    return MHD_YES;
}

static void begin_exchange(struct http *http, struct client *client, const char *method, const char *version)
{
    struct request_headers headers = {0};

    MHD_get_connection_values(client->connection, MHD_HEADER_KIND, note_header, &headers);
    headers.accept = MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, "Accept");
    if (headers.authorization)
        MHD_free(MHD_basic_auth_get_username_password(client->connection, &client->basic_password));
    headers.basic_password = client->basic_password;
    client->keeps_alive =
        text_equal(version, "HTTP/1.1") && !(headers.connection && strcasestr(headers.connection, "close"));
    client_begin_request(client, exchange_new(http->api, method, client->target, &headers));
    if (exchange_is_upload(client->exchange))
        client_await(client, 0);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    struct client *client = context;
    struct exchange *exchange = client->exchange;

    (void)position;
    if (client->suspended)
        return 0;
    if (exchange->error.code) {
        log_failure(LOG_LEVEL_WARNING, "a download was cut short", &exchange->error);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }

    const struct buffer *piece = &exchange->reply.body;
    const size_t size = MIN(piece->size - client->piece_sent, room);

    if (size > 0) {
        memcpy(out, piece->data + client->piece_sent, size);
        client->piece_sent += size;
        return (ssize_t)size;
    }
    if (client->has_piece && piece->size == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    client->has_piece = true;
    client->piece_sent = 0;
    if (!exchange_next_piece(exchange))
        client_suspend(client);
    return 0;
}

/* The exchange outlives the response, so nothing is copied. */
static struct MHD_Response *make_response(struct client *client, const struct reply *reply)
{
    if (reply->next_piece)
        return MHD_create_response_from_callback(reply->stream_size, STREAM_BLOCK_BYTES, read_stream, client,
                                                 NULL);
    if (reply->shared_body)
        return MHD_create_response_from_buffer(json_string_length(reply->shared_body),
                                               (void *)json_string_value(reply->shared_body),
                                               MHD_RESPMEM_PERSISTENT);
    return MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result send_reply(struct client *client)
{
    const struct reply *reply = &client->exchange->reply;

    exchange_seal(client->exchange);
    if (client->keeps_alive) /* or its closing would mean nothing */
        client->close_hook = TAKE(client->exchange->reply.close_hook);

    struct MHD_Response *response = make_response(client, reply);

    if (!response)
        return MHD_NO;
    if (reply->content_type)
        MHD_add_response_header(response, "Content-Type", reply->content_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    FOREACH_MEMBER(name, value, reply->headers) {
        MHD_add_response_header(response, name, json_string_value(value));
    }

    const enum MHD_Result result = MHD_queue_response(client->connection, (unsigned)reply->status, response);

    MHD_destroy_response(response);
    return result;
}

/* A reply to the headers alone closes the connection, so it is only for a body that we won't read. */
static bool refuses_body(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    return exchange->error.code &&
           (request->headers.expect || request->headers.conflict ||
            (request->headers.content_length && request->declared_size > MOST_IGNORED_BYTES));
}

static enum MHD_Result take_body(struct client *client, const char *data, size_t *size)
{
    struct exchange *exchange = client->exchange;

    if (exchange->error.code && !exchange_is_upload(exchange) &&
        (client->ignored_bytes += *size) > MOST_IGNORED_BYTES)
        return MHD_NO;
    if (exchange_is_upload(exchange)) /* it has no deadline, and holds a file */
        client_check_hang_up(client);
    if (!exchange_take_body(exchange, data, *size))
        client_suspend(client);
    *size = 0;
    return MHD_YES;
}

/* Called for the headers, for each part of the body, at its end, and again after being resumed there. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **request)
{
    struct client *client = *request;

    (void)connection, (void)path;
    if (client->suspended)
        return MHD_YES;
    if (!client->exchange) {
        begin_exchange(context, client, method, version);
        return refuses_body(client->exchange) ? send_reply(client) : MHD_YES;
    }
    if (*size > 0)
        return take_body(client, data, size);
    if (!client->answered) {
        client->answered = true;
        client_await(client, 0);
        if (!exchange_answer(client->exchange)) {
            client_suspend(client);
            return MHD_YES;
        }
    }
    return send_reply(client);
}

static void do_nothing(void *context)
{
    (void)context; /* each turn runs the daemon anyway */
}

int http_new(struct api *api, struct loop *loop, int socket, size_t most_clients, struct http **out,
             struct error *error)
{
    AUTO_FREE struct http *http = NEW(struct http);

    http->api = api;
    http->activity.ready = do_nothing;
    clients_init(&http->clients, loop, most_clients);
    /* clang-format off */
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(most_clients + SPARE_CLIENTS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CLIENT_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)STALL_SECONDS,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    if (!http->daemon)
        return FAIL(error, ERROR_OVERLOADED, "cannot start the HTTP server");
    loop_watch(loop, MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EPOLLIN,
               &http->activity);
    *out = TAKE(http);
    return 0;
}

void http_turn(struct http *http, int limit_ms)
{
    MHD_UNSIGNED_LONG_LONG due_ms;

    if (MHD_get_timeout(http->daemon, &due_ms) == MHD_YES && (limit_ms < 0 || due_ms < (unsigned)limit_ms))
        limit_ms = (int)due_ms;
    loop_turn(http->clients.loop, limit_ms);
    MHD_run(http->daemon);
}

bool http_free(struct http *http)
{
    if (!http)
        return true;

    const int64_t give_up_ms = clock_now_ms() + CLOSING_MS;

    close(MHD_quiesce_daemon(http->daemon));
    api_end_waits(http->api);
    do
        http_turn(http, 10);
    while (http->clients.suspended > 0 && clock_now_ms() < give_up_ms);
    if (http->clients.suspended > 0)
        return false; /* libmicrohttpd would abort */
    MHD_stop_daemon(http->daemon);
    free(http);
    return true;
}
