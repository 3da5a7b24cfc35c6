/* The jobs. */
#include <string.h>

#include "api/routes.h"
#include "capture/targets/agents/agents.h"
#include "core/base/clock.h"

int api_target_list(struct exchange *exchange)
{
    return reply_take_json(exchange, 200,
                           json_pack("{so}", "targets", targets_to_json(exchange->api->targets)));
}

int api_target_get(struct exchange *exchange)
{
    struct target *target;

    if (targets_get(exchange->api->targets, exchange->request.params[0], &target, &exchange->error) < 0)
        return -1;
    return reply_take_json(exchange, 200, target_to_json(target, true));
}

int api_target_delete(struct exchange *exchange)
{
    if (targets_forget(exchange->api->targets, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}

/* What only a job's agents can tell, at this moment: its stacks, and its device arrays. */

enum {
    MOST_QUESTIONS = 64
};

const struct field format_query[] = {
    {"format", .type = FIELD_NAME},
    {0},
};

const struct field memory_query[] = {
    {"format", .type = FIELD_NAME},
    {"host", .type = FIELD_TEXT, .max = 256},
    {0},
};

struct asking {
    enum question_kind kind;
    stage *send;
    json_t *outcome; /* AT_ENGINE */
    json_t *answer;  /* which nothing changes any more */
};

static int send_json(struct exchange *exchange)
{
    return reply_take_json(exchange, 200, json_incref(((struct asking *)exchange->state)->answer));
}

static int send_text(struct exchange *exchange)
{
    AUTO_FREE char *text = stacks_to_text(((struct asking *)exchange->state)->answer);

    return reply_text(exchange, 200, "text/plain; charset=utf-8", text, strlen(text));
}

static int send_profile(struct exchange *exchange)
{
    const json_t *profile = ((struct asking *)exchange->state)->answer;

    reply_header(exchange, "Content-Disposition", "attachment; filename=\"%s.prof\"",
                 exchange->request.params[0]);
    return reply_text(exchange, 200, "application/octet-stream", json_string_value(profile),
                      json_string_length(profile));
}

static int take_outcome(struct exchange *exchange)
{
    struct asking *asking = exchange->state;
    const json_t *error = json_object_get(asking->outcome, "error");

    asking->answer = json_object_get(asking->outcome, "answer");
    if (asking->answer)
        return exchange_then(exchange, AT_WORKER, asking->send);
    if (!error)
        return FAIL(&exchange->error, ERROR_OVERLOADED, "pathprof is shutting down");
    error_from_json(&exchange->error, error);
    return reply_problem(exchange, exchange->error.code == ERROR_TIMEOUT ? 504 : 502,
                         json_pack("{ss}", "title", "The job gave no answer"));
}

static int after_wait(struct exchange *exchange)
{
    return exchange_then(exchange, AT_ENGINE, take_outcome);
}

static int ask(struct exchange *exchange)
{
    struct asking *asking = exchange->state;
    const char *host = json_string_value(json_object_get(exchange->request.query, "host"));
    struct target *target;

    if (targets_get(exchange->api->targets, exchange->request.params[0], &target, &exchange->error) < 0 ||
        agents_ask(target, asking->kind, host, &asking->outcome, &exchange->error) < 0)
        return -1;
    exchange_hold(exchange, asking->outcome);
    return exchange_wait(exchange, json_get_text(asking->outcome, "id"), clock_now_ms() + MINUTE_MS,
                         after_wait);
}

/* Each route has JSON and one other format. */
static int begin(struct exchange *exchange, struct asking as_json, const char *other_format,
                 struct asking as_other)
{
    const char *format = json_get_text(exchange->request.query, "format");
    const bool is_other = text_equal(format, other_format);

    if (*format && !is_other && !text_equal(format, "json"))
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "format must be json or %s, not \"%s\"",
                    other_format, format);
    if (exchange_count(exchange, &exchange->api->questions, MOST_QUESTIONS, "questions to jobs") < 0)
        return -1;
    *(struct asking *)exchange_state_new(exchange, sizeof as_json, NULL) = is_other ? as_other : as_json;
    return exchange_then(exchange, AT_ENGINE, ask);
}

int api_target_stacks(struct exchange *exchange)
{
    return begin(exchange, (struct asking){QUESTION_STACKS, send_json}, "text",
                 (struct asking){QUESTION_STACKS, send_text});
}

int api_target_memory(struct exchange *exchange)
{
    return begin(exchange, (struct asking){QUESTION_ARRAYS, send_json}, "pprof",
                 (struct asking){QUESTION_MEMORY_PROFILE, send_profile});
}
