/* The agent's messages; docs/recording.md describes them. */
#include <stdlib.h>
#include <sys/param.h>

#include "api/agent_message.h"
#include "api/routes.h"
#include "core/base/clock.h"

enum {
    CROWD_HOSTS = 32, /* a job with more is a crowd */
    CROWD_BATCH_MS = 50,
};

struct polling {
    struct agent_poll poll;
    struct poll_ticket ticket;
    json_t *body, *order, *question;
    int64_t start_us;
};

struct reporting {
    struct agent_report report;
    struct job_trace job;
};

struct answering {
    struct agent_answer answer;
    json_t *body;
};

/* A job that is killed between two polls hangs up on neither, but its connection closes. */
struct poll_connection {
    struct close_hook close_hook;
    struct api *api;
    char target[TEXT_NAME_SIZE], agent[TEXT_NAME_SIZE];
    uint64_t serial;
};

static void note_hang_up(void *context)
{
    AUTO_FREE struct poll_connection *connection = context;

    agents_on_hang_up(connection->api->targets, connection->target, connection->agent, connection->serial);
}

static void hang_up(struct close_hook *close_hook)
{
    struct poll_connection *connection = CONTAINER_OF(close_hook, struct poll_connection, close_hook);

    engine_post(connection->api->engine, note_hang_up, connection);
}

static struct close_hook *close_hook_new(const struct exchange *exchange)
{
    const struct polling *polling = exchange->state;
    struct poll_connection *connection = NEW(struct poll_connection);

    *connection = (struct poll_connection){{hang_up}, exchange->api, .serial = polling->ticket.serial};
    TEXT_PRINT(connection->target, "%s", polling->poll.from.target);
    TEXT_PRINT(connection->agent, "%s", polling->poll.from.agent);
    return &connection->close_hook;
}

/* The delay is worked out at the last moment, so that the hosts that are told last start no later. */
static int send_order(struct exchange *exchange)
{
    const struct polling *polling = exchange->state;

    exchange->reply.close_hook = close_hook_new(exchange);
    if (polling->start_us)
        json_object_set_new(polling->order, "delay_ms",
                            json_real((double)MAX(polling->start_us - clock_now_us(), 0) / 1000));
    return reply_take_json(exchange, 200,
                           json_pack("{so? so* sO*}", "order", polling->order, "ask", polling->question,
                                     "facts", polling->ticket.facts));
}

/* An agent forgets the facts that it is told we have. But orders must get through even while the database
 * cannot be written. */
static int after_facts_are_kept(struct exchange *exchange, stage *next)
{
    const struct polling *polling = exchange->state;
    struct engine *engine = exchange->api->engine;
    const bool must_wait = (polling->ticket.facts || polling->poll.leaving) &&
                           !engine_commit_failure(engine) && store_has_writes(engine_store(engine));

    return exchange_then(exchange, must_wait ? AFTER_COMMIT : AT_HTTP, next);
}

static struct targets *targets_for(const struct exchange *exchange, struct agent_identity *from,
                                   int64_t age_ms)
{
    agents_name_target(exchange->api->targets, from, age_ms);
    return exchange->api->targets;
}

static int hand_over(struct exchange *exchange, int (*take)(struct targets *, const struct agent_poll *,
                                                            struct poll_ticket *, struct error *))
{
    struct polling *polling = exchange->state;
    struct targets *targets = targets_for(exchange, &polling->poll.from, polling->poll.facts.age_ms);
    const int result = take(targets, &polling->poll, &polling->ticket, &exchange->error);

    if (polling->ticket.facts)
        exchange_hold(exchange, polling->ticket.facts);
    return result;
}

static int send_from_http(struct exchange *exchange)
{
    return exchange_then(exchange, AT_HTTP, send_order);
}

static int fetch_order(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    polling->order = agents_next_order(exchange->api->targets, &polling->poll, &polling->start_us);
    polling->question = agents_next_question(exchange->api->targets, &polling->poll);
    return after_facts_are_kept(exchange, send_from_http);
}

static int after_hold(struct exchange *exchange)
{
    if (!exchange->client_gone)
        return exchange_then(exchange, AT_ENGINE, fetch_order);
    hang_up(close_hook_new(exchange));
    return reply_no_content(exchange);
}

/* Waking the threads and the transport costs more than a poll does, so a crowd's holds end in batches. */
static int64_t end_of_hold(const struct exchange *exchange)
{
    const int64_t end_ms = clock_now_ms() + ((struct polling *)exchange->state)->ticket.hold_ms;

    return exchange->in_crowd ? end_ms - end_ms % CROWD_BATCH_MS : end_ms;
}

/* Thousands of polls are held at once. */
static void forget_facts(struct polling *polling)
{
    polling->poll.facts.text = NULL;
    json_object_del(polling->body, "facts");
}

static int take_poll(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    if (hand_over(exchange, agents_on_poll) < 0)
        return -1;

    const int result = fetch_order(exchange);

    forget_facts(polling);
    if (polling->order || polling->question || polling->poll.leaving || polling->ticket.hold_ms == 0)
        return result;
    return exchange_wait(exchange, polling->poll.from.target, end_of_hold(exchange), after_hold);
}

int api_agent_poll(struct exchange *exchange)
{
    struct polling *polling = exchange_state_new(exchange, sizeof *polling, NULL);

    if (exchange_read_body(exchange, &polling->body) < 0 ||
        agent_read_poll(polling->body, exchange->held, &polling->poll, &exchange->error) < 0)
        return -1;
    exchange->in_crowd = polling->poll.from.count > CROWD_HOSTS;
    return exchange_then(exchange, AT_ENGINE, take_poll);
}

static int ask_for_file(struct exchange *exchange)
{
    return reply_take_json(exchange, 200, json_pack("{sb}", "deliver", true));
}

static int take_report(struct exchange *exchange)
{
    struct reporting *reporting = exchange->state;
    const int deliver = agents_on_report(targets_for(exchange, &reporting->report.from, 0),
                                         &reporting->report, &exchange->error);

    return deliver < 0 ? -1
                       : exchange_then(exchange, AFTER_COMMIT, deliver ? ask_for_file : reply_no_content);
}

int api_agent_report(struct exchange *exchange)
{
    struct reporting *reporting = exchange_state_new(exchange, sizeof *reporting, NULL);
    json_t *body;

    if (exchange_read_body(exchange, &body) < 0 ||
        agent_read_report(body, exchange->held, &reporting->report, &reporting->job, &exchange->error) < 0)
        return -1;
    exchange->in_crowd = reporting->report.from.count > CROWD_HOSTS;
    return exchange_then(exchange, AT_ENGINE, take_report);
}

static int send_receipt(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    if (polling->ticket.serial && !polling->poll.leaving)
        exchange->reply.close_hook = close_hook_new(exchange);
    return reply_take_json(exchange, 200, json_pack("{sO*}", "facts", polling->ticket.facts));
}

static int after_start_hold(struct exchange *exchange)
{
    return exchange->client_gone ? after_hold(exchange) : send_receipt(exchange);
}

static int take_start(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    if (hand_over(exchange, agents_on_start) < 0)
        return -1;
    forget_facts(polling);
    if (polling->poll.leaving || polling->ticket.hold_ms == 0)
        return after_facts_are_kept(exchange, send_receipt);
    return exchange_wait(exchange, polling->poll.from.agent, end_of_hold(exchange), after_start_hold);
}

int api_agent_start(struct exchange *exchange)
{
    struct polling *polling = exchange_state_new(exchange, sizeof *polling, NULL);

    if (exchange_read_body(exchange, &polling->body) < 0 ||
        agent_read_start(polling->body, exchange->held, &polling->poll, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_ENGINE, take_start);
}

static int take_facts(struct exchange *exchange)
{
    if (hand_over(exchange, agents_on_facts) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, send_receipt);
}

int api_agent_facts(struct exchange *exchange)
{
    struct polling *polling = exchange_state_new(exchange, sizeof *polling, NULL);

    if (exchange_read_body(exchange, &polling->body) < 0 ||
        agent_read_poll(polling->body, exchange->held, &polling->poll, &exchange->error) < 0)
        return -1;
    if (!polling->poll.facts.text)
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST, "facts is required");
    return exchange_then(exchange, AT_ENGINE, take_facts);
}

/* Thousands come at once, and each reply waits until all have been read. */
static int take_answer(struct exchange *exchange)
{
    struct answering *answering = exchange->state;

    agents_on_answer(targets_for(exchange, &answering->answer.from, 0), &answering->answer);
    free(answering->answer.threads.all);
    json_object_clear(answering->body);
    return reply_no_content(exchange);
}

int api_agent_answer(struct exchange *exchange)
{
    struct answering *answering = exchange_state_new(exchange, sizeof *answering, NULL);

    if (exchange_read_body(exchange, &answering->body) < 0 ||
        agent_read_answer(answering->body, exchange->held, &answering->answer, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_ENGINE, take_answer);
}
