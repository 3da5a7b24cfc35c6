/* The agent's polls and reports; docs/agent-protocol.md describes them. */
#include <sys/param.h>

#include "api/agent_message.h"
#include "api/routes.h"
#include "core/clock.h"

struct polling {
    struct agent_poll poll;
    struct poll_ticket ticket;
    json_t *order;
    int64_t start_us;
};

struct reporting {
    struct agent_report report;
    struct job_trace job;
};

/* The delay is worked out at the last moment, so that the hosts that are told last start no later. */
static int send_order(struct exchange *exchange)
{
    const struct polling *polling = exchange->state;

    if (polling->start_us)
        json_object_set_new(polling->order, "delay_ms",
                            json_real((double)MAX(polling->start_us - clock_now_us(), 0) / 1000));
    return reply_take_json(exchange, 200, json_pack("{so?}", "order", polling->order));
}

static int fetch_order(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    polling->order = agents_next_order(exchange->api->engine, &polling->poll, &polling->start_us);
    return exchange_then(exchange, AT_HTTP, send_order);
}

static int note_hang_up(struct exchange *exchange)
{
    const struct polling *polling = exchange->state;

    agents_on_hang_up(exchange->api->engine, &polling->poll, &polling->ticket);
    return reply_no_content(exchange);
}

static int after_hold(struct exchange *exchange)
{
    return exchange_then(exchange, AT_ENGINE, exchange->client_gone ? note_hang_up : fetch_order);
}

static int take_poll(struct exchange *exchange)
{
    struct polling *polling = exchange->state;

    if (agents_on_poll(exchange->api->engine, &polling->poll, &polling->ticket, &exchange->error) < 0)
        return -1;

    const int result = fetch_order(exchange);

    if (polling->order || polling->poll.leaving)
        return result;
    return exchange_wait(exchange, polling->poll.from.target, clock_now_ms() + polling->ticket.hold_ms,
                         after_hold);
}

int api_agent_poll(struct exchange *exchange)
{
    struct polling *polling = exchange_state_new(exchange, sizeof *polling, NULL);
    json_t *body;

    if (exchange_read_body(exchange, &body) < 0 ||
        agent_read_poll(body, exchange->held, &polling->poll, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_ENGINE, take_poll);
}

static int take_report(struct exchange *exchange)
{
    const struct reporting *reporting = exchange->state;
    const int again = agents_on_report(exchange->api->engine, &reporting->report, &exchange->error);

    return again < 0 ? -1 : exchange_then(exchange, AFTER_COMMIT, again ? take_report : reply_no_content);
}

int api_agent_report(struct exchange *exchange)
{
    struct reporting *reporting = exchange_state_new(exchange, sizeof *reporting, NULL);
    json_t *body;

    if (exchange_read_body(exchange, &body) < 0 ||
        agent_read_report(body, exchange->held, &reporting->report, &reporting->job, &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AT_ENGINE, take_report);
}
