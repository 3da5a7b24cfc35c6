#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/parse.h"
#include "api/routes.h"
#include "storage/files/local.h"

enum {
    BODY_BYTES = 64 << 10,
    UPLOAD_PIECE_BYTES = 512 << 10,
    ALL_BODIES_BYTES = 16 << 20, /* held at any moment for all clients together, and again for uploads */
};

static uint64_t body_limit(const struct route *route)
{
    return route->most_bytes ? route->most_bytes : BODY_BYTES;
}

static int refuse_size(struct exchange *exchange)
{
    return FAIL(&exchange->error, ERROR_TOO_LARGE, "the body is over the limit of %" PRIu64 " KiB",
                body_limit(exchange->route) >> 10);
}

static int read_framing(struct request *request, struct error *error)
{
    const struct request_headers *headers = &request->headers;
    int64_t size = 0;

    request->declared_size = SIZE_UNKNOWN;
    if (headers->conflict)
        return FAIL(error, ERROR_INVALID_REQUEST, "the header %s is given twice; keep one",
                    headers->conflict);
    if (headers->content_length &&
        (headers->transfer_encoding || !text_to_integer(headers->content_length, &size) || size < 0))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "Content-Length must be a number, and not come with Transfer-Encoding");
    if (!headers->transfer_encoding)
        request->declared_size = (uint64_t)size;
    return 0;
}

static int read_query(struct exchange *exchange, const char *text)
{
    struct request *request = &exchange->request;
    json_auto_t *query = NULL;

    if (*text && url_read_form(text, &query, &exchange->error) < 0)
        return FAIL_IN(&exchange->error, "the query");
    if (exchange->route->any_query) {
        request->query = TAKE(query);
        return 0;
    }
    if (json_is_true(json_object_get(query, "wait")) || text_equal(json_get_text(query, "wait"), "true"))
        json_object_set_new(query, "wait", json_integer(WAIT_FOR_EVER_SECONDS));
    if (fields_clean(exchange->route->query ? exchange->route->query : no_fields, query, REFUSE_UNKNOWN,
                     &request->query, &exchange->error) < 0)
        return FAIL_IN(&exchange->error, "the query");
    return 0;
}

/* Access comes before any other refusal, so that a stranger learns nothing. */
static int admit(struct exchange *exchange, const char *target)
{
    struct request *request = &exchange->request;
    const char *query = strchrnul(target, '?');
    AUTO_FREE char *path = text_copy_n(target, (size_t)(query - target));
    const bool framed = read_framing(request, &exchange->error) == 0;
    const bool readable = framed && url_read_path(path, &request->path, &exchange->error) == 0;

    exchange->route = readable ? routes_find(request) : NULL;
    if (access_check(exchange) < 0 || !readable)
        return -1;
    if (!exchange->route)
        return routes_refuse(exchange);
    if (request->declared_size != SIZE_UNKNOWN && request->declared_size > body_limit(exchange->route))
        return refuse_size(exchange);
    if (request->declared_size == SIZE_UNKNOWN && exchange->route->is_upload)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "an upload needs a Content-Length");
    return read_query(exchange, *query ? query + 1 : query);
}

struct exchange *exchange_new(struct api *api, const char *method, const char *target,
                              const struct request_headers *headers)
{
    struct exchange *exchange = NEW(struct exchange);

    exchange->api = api;
    exchange->request.method = method;
    exchange->request.headers = *headers;
    if (admit(exchange, target) < 0)
        exchange->route = NULL;
    return exchange;
}

/* Uploads are counted apart, so that one job delivering leaves room for the messages of another. */
static size_t *held_bytes(const struct exchange *exchange)
{
    return exchange_is_upload(exchange) ? &exchange->api->upload_bytes : &exchange->api->body_bytes;
}

static void count_body(struct exchange *exchange, size_t size)
{
    *held_bytes(exchange) += size - exchange->counted_bytes;
    exchange->counted_bytes = size;
}

static void release(void *context)
{
    struct exchange *exchange = context;

    if (exchange->free_state)
        exchange->free_state(exchange->state);
    free(exchange->state);
    json_decref(exchange->held);
    json_decref(exchange->request.path);
    json_decref(exchange->request.query);
    free(exchange->reply.close_hook);
    json_decref(exchange->reply.headers);
    buffer_clear(&exchange->request.body);
    buffer_clear(&exchange->reply.body);
    free(exchange);
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    count_body(exchange, 0);
    exchange_uncount(exchange);
    exchange_end_turn(exchange);
    json_decref(exchange->reply.shared_body); /* here, on the thread of the cache that shares it */
    if (exchange->free_state)                 /* it may close or remove files, which blocks */
        pool_run(exchange->api->workers, release, exchange);
    else
        release(exchange);
}

bool exchange_is_upload(const struct exchange *exchange)
{
    return exchange->route && exchange->route->is_upload;
}

bool exchange_take_body(struct exchange *exchange, const char *data, size_t size)
{
    struct buffer *body = &exchange->request.body;
    const bool crowded = *held_bytes(exchange) > ALL_BODIES_BYTES;

    if (!exchange->error.code && body->size + size > body_limit(exchange->route))
        refuse_size(exchange);
    /* A body that comes in one piece is dealt with at once, so there is always room for it. */
    if (!exchange->error.code && crowded && !exchange_is_upload(exchange) &&
        size != exchange->request.declared_size)
        error_set(&exchange->error, ERROR_OVERLOADED, "too many requests are being sent at once");
    if (exchange->error.code)
        buffer_clear(body);
    else
        buffer_add(body, data, size);

    /* An upload's handler sees its first bytes at once, and may make it wait before it sends more. */
    const bool has_piece = !exchange->error.code && exchange_is_upload(exchange) &&
                           (!exchange->state || crowded || body->size >= UPLOAD_PIECE_BYTES);

    count_body(exchange, has_piece && !exchange->state ? 0 : body->size);
    if (!has_piece)
        return true;
    return exchange_run(exchange, AT_HTTP, exchange->route->run);
}

bool exchange_answer(struct exchange *exchange)
{
    exchange->request.is_complete = true;
    return exchange->error.code || exchange_run(exchange, exchange->route->place, exchange->route->run);
}

bool exchange_next_piece(struct exchange *exchange)
{
    exchange->reply.body.size = 0;
    return exchange_run(exchange, AT_WORKER, exchange->reply.next_piece);
}

void exchange_seal(struct exchange *exchange)
{
    if (exchange->error.code && exchange->reply.status < 400)
        reply_problem(exchange, 0, NULL);
    access_add_headers(exchange);
}

void *exchange_state_new(struct exchange *exchange, size_t size, callback *clear)
{
    exchange->free_state = clear;
    return exchange->state = memory_new(1, size);
}

json_t *exchange_hold(struct exchange *exchange, json_t *value)
{
    if (!exchange->held)
        exchange->held = json_array();
    json_array_append_new(exchange->held, value);
    return value;
}

int exchange_count(struct exchange *exchange, size_t *counter, size_t most, const char *kind)
{
    if (*counter >= most)
        return FAIL(&exchange->error, ERROR_OVERLOADED, "%zu %s are under way, which is the most", most,
                    kind);
    ++*counter;
    exchange->counter = counter;
    return 0;
}

void exchange_uncount(struct exchange *exchange)
{
    if (exchange->counter)
        --*TAKE(exchange->counter);
}

int exchange_write_piece(struct exchange *exchange, struct writer **writer)
{
    AUTO_BUFFER struct buffer piece = exchange->request.body;

    exchange->request.body = (struct buffer){0};
    if (writer_add(*writer, piece.data, piece.size, &exchange->error) < 0 ||
        (exchange->request.is_complete && writer_finish(*writer, &exchange->error) < 0)) {
        writer_release(writer); /* at once, in case the disk is full */
        return -1;
    }
    return 0;
}

int exchange_read_body(struct exchange *exchange, json_t **out)
{
    AUTO_BUFFER struct buffer body = exchange->request.body;

    exchange->request.body = (struct buffer){0};
    if (exchange->place == AT_HTTP) /* only this thread may count; elsewhere the end of the exchange does */
        count_body(exchange, 0);
    if (body_parse(body.data ? body.data : "", body.size, out, &exchange->error) < 0)
        return -1;
    exchange_hold(exchange, *out);
    return 0;
}
