/* Answering with a trace: at once, or with ?wait when it has ended. */
#include <string.h>

#include "api/handler.h"
#include "core/base/clock.h"

enum {
    KEY_BYTES = 255
};

static int answer_with_trace(struct exchange *exchange)
{
    const struct trace_watch *watch = exchange->state;

    return reply_shared_json(exchange, watch->status, watch->seen->text);
}

void *watch_new(struct exchange *exchange, size_t size, callback *clear)
{
    struct trace_watch *watch = exchange_state_new(exchange, size, clear);
    const double wait = json_get_number(exchange->request.query, "wait");

    watch->id = exchange->request.params[0];
    watch->status = 200;
    watch->wait_until_ms = wait > 0 ? clock_now_ms() + (int64_t)(wait * SECOND_MS) + 1 : 0;
    watch->answer = answer_with_trace;
    return watch;
}

int watch_trace(struct exchange *exchange)
{
    struct trace_watch *watch = exchange->state;

    if (document_look_up(exchange->api, watch->id, &watch->seen, &exchange->error) < 0)
        return -1;
    TEXT_PRINT(watch->receipt.id, "%s", watch->seen->id);
    watch->id = watch->receipt.id;
    if (!trace_state_ended(watch->seen->state) && exchange_may_wait(exchange, watch->wait_until_ms))
        return exchange_wait(exchange, watch->id, watch->wait_until_ms, watch_trace);
    return watch->answer(exchange);
}

static int return_to_watch(struct exchange *exchange)
{
    return exchange_then(exchange, AT_HTTP, watch_trace);
}

int watch_after_commit(struct exchange *exchange)
{
    return exchange_then(exchange, AFTER_COMMIT, return_to_watch);
}

static int accepted(struct exchange *exchange)
{
    struct trace_watch *watch = exchange->state;

    watch->id = watch->receipt.id;
    watch->status = watch->receipt.repeated ? 200 : 201;
    reply_header(exchange, "Location", "/traces/%s", watch->id);
    return return_to_watch(exchange);
}

int watch_new_trace(struct exchange *exchange)
{
    return exchange_then(exchange, AFTER_COMMIT, accepted);
}

int watch_read_key(struct exchange *exchange, const char **key)
{
    const char *given = exchange->request.headers.idempotency_key;

    if (given && strlen(given) > KEY_BYTES)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "Idempotency-Key must be at most %d bytes",
                    KEY_BYTES);
    *key = given && *given ? given : NULL;
    return 0;
}
