#include <string.h>

#include "api/handler.h"

int reply_text(struct exchange *exchange, int status, const char *content_type, const char *text, size_t size)
{
    struct reply *reply = &exchange->reply;

    reply->status = status;
    reply->content_type = content_type;
    reply->next_piece = NULL;
    reply->body.size = 0;
    buffer_add(&reply->body, text, size);
    return 0;
}

int reply_take_json(struct exchange *exchange, int status, json_t *json)
{
    AUTO_FREE char *text = json_print(json);

    json_decref(json);
    reply_text(exchange, status, JSON_TYPE, text, strlen(text));
    buffer_add(&exchange->reply.body, "\n", 1);
    return 0;
}

int reply_shared_json(struct exchange *exchange, int status, json_t *text)
{
    exchange->reply.status = status;
    exchange->reply.content_type = JSON_TYPE;
    exchange->reply.shared_body = json_incref(text);
    return 0;
}

int reply_no_content(struct exchange *exchange)
{
    return reply_text(exchange, 204, NULL, "", 0);
}

static int send_prepared_reply(struct exchange *exchange)
{
    (void)exchange;
    return 0;
}

int reply_after_commit(struct exchange *exchange)
{
    return exchange_then(exchange, AFTER_COMMIT, send_prepared_reply);
}

void reply_header(struct exchange *exchange, const char *name, const char *format, ...)
{
    char value[1024];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(value, sizeof value, format, arguments);
    va_end(arguments);
    if (!exchange->reply.headers)
        exchange->reply.headers = json_object();
    if (!text_has_control(value))
        json_object_set_new(exchange->reply.headers, name, json_string(value));
}

static const struct problem {
    int status;
    const char *title;
} problems[ERROR_CODE_COUNT] = {
    [ERROR_INVALID_JSON] = {400, "The body is not valid JSON"},
    [ERROR_INVALID_REQUEST] = {400, "The request is not valid"},
    [ERROR_UNKNOWN_FIELD] = {400, "A name is not known"},
    [ERROR_UNKNOWN_TARGET] = {400, "The target is not known"},
    [ERROR_UNSUPPORTED_OPTION] = {400, "The target cannot do that"},
    [ERROR_UNAUTHORIZED] = {401, "A token is needed"},
    [ERROR_FORBIDDEN] = {403, "The token does not allow that"},
    [ERROR_LOG_DIR_NOT_ALLOWED] = {403, "The location is not allowed"},
    [ERROR_ORIGIN_NOT_ALLOWED] = {403, "The origin is not allowed"},
    [ERROR_NOT_FOUND] = {404, "Not found"},
    [ERROR_METHOD_NOT_ALLOWED] = {405, "The method is not allowed"},
    [ERROR_TARGET_BUSY] = {409, "The target is busy"},
    [ERROR_NAME_TAKEN] = {409, "The name is taken"},
    [ERROR_WRONG_STATE] = {409, "Not possible in this state"},
    [ERROR_TOO_LARGE] = {413, "The body is too large"},
    [ERROR_RANGE_NOT_SATISFIABLE] = {416, "The range lies outside the file"},
    [ERROR_IDEMPOTENCY_CONFLICT] = {422, "The key was used for another request"},
    [ERROR_QUEUE_FULL] = {429, "The queue is full"},
    [ERROR_OVERLOADED] = {503, "The service cannot take this now"},
    [ERROR_STORAGE] = {503, "Storage is not working"},
};

int reply_problem(struct exchange *exchange, int status, json_t *members)
{
    static const struct problem of_a_trace = {500, "The trace failed"};
    const struct error *error = &exchange->error;
    const struct problem *problem = problems[error->code].status ? &problems[error->code] : &of_a_trace;
    const char *code = error_code_name(error->code), *advice = error_advice(error);
    json_t *json = json_pack("{ss+ ss si ss ss++}", "type", "urn:pathprof:error:", code, "title",
                             problem->title, "status", status ? status : problem->status, "code", code,
                             "detail", error->message, *advice ? ". " : "", advice);

    if (members)
        json_object_update_new(json, members);
    if (error->code == ERROR_OVERLOADED || error->code == ERROR_QUEUE_FULL || error->code == ERROR_STORAGE)
        reply_header(exchange, "Retry-After", "1");
    reply_take_json(exchange, status ? status : problem->status, json);
    exchange->reply.content_type = "application/problem+json";
    return -1;
}
