/* Carries an exchange from thread to thread, a stage at a time. Only one thread has it at any moment. */
#include <stdlib.h>
#include <sys/param.h>

#include "api/handler.h"
#include "core/base/clock.h"

enum {
    CROWD_WAKES_PER_MS = 4
};

struct topic {
    char name[TEXT_NAME_SIZE];
    TAILQ_HEAD(, exchange) waiting; /* never empty */
    UT_hash_handle hh;
};

static void advance(void *context);

static void finish(void *context)
{
    struct exchange *exchange = context;

    exchange->resume(exchange);
}

static struct topic *find_topic(const struct api *api, const char *name)
{
    struct topic *topic;

    HASH_FIND_STR(api->topics, name, topic);
    return topic;
}

static void wake(void *context)
{
    struct exchange *exchange = context;
    struct api *api = exchange->api;
    struct topic *topic = TAKE(exchange->topic);

    api->waiting_count--;
    TAILQ_REMOVE(&topic->waiting, exchange, link);
    if (TAILQ_EMPTY(&topic->waiting)) {
        HASH_DEL(api->topics, topic);
        free(topic);
    }
    loop_clear_timer(api->loop, &exchange->timer);
    loop_post(api->loop, advance, exchange);
}

static void park(void *context)
{
    struct exchange *exchange = context;
    struct api *api = exchange->api;
    struct topic *topic = find_topic(api, exchange->topic_name);

    if (!topic) {
        topic = NEW(struct topic);
        TEXT_PRINT(topic->name, "%s", exchange->topic_name);
        TAILQ_INIT(&topic->waiting);
        HASH_ADD_STR(api->topics, name, topic);
    }
    exchange->topic = topic;
    exchange->watch_client(exchange);
    api->waiting_count++;
    TAILQ_INSERT_TAIL(&topic->waiting, exchange, link);
    loop_set_timer(api->loop, &exchange->timer,
                   exchange->client_gone || api->closing ? 0 : exchange->wait_until_ms, wake, exchange);
}

/* A crowd is woken a few in each millisecond, so that no queue between the threads grows long. */
void exchanges_wake(struct api *api, const char *topic)
{
    const struct topic *found = find_topic(api, topic);
    const int64_t now_ms = clock_now_ms();
    int64_t crowd = 0;

    for (struct exchange *exchange = found ? TAILQ_FIRST(&found->waiting) : NULL, *next; exchange;
         exchange = next) {
        next = TAILQ_NEXT(exchange, link);
        crowd += exchange->in_crowd;
        if (exchange->in_crowd)
            loop_set_timer(api->loop, &exchange->timer,
                           MIN(now_ms + crowd / CROWD_WAKES_PER_MS, exchange->timer.due_ms), wake, exchange);
        else
            wake(exchange);
    }
}

void exchanges_wake_all(struct api *api)
{
    while (api->topics)
        wake(TAILQ_FIRST(&api->topics->waiting));
}

void exchange_hang_up(struct exchange *exchange)
{
    exchange->client_gone = true;
    if (exchange->topic)
        wake(exchange);
}

static void send_on(struct exchange *exchange, bool from_http)
{
    struct api *api = exchange->api;

    switch (exchange->place) {
    case AT_HTTP:
        loop_post(api->loop, advance, exchange);
        break;
    case AT_ENGINE:
        engine_post(api->engine, advance, exchange);
        break;
    case AT_WORKER:
    case AT_HISTORY:
        pool_run(exchange->place == AT_WORKER ? api->workers : api->historian, advance, exchange);
        break;
    case AFTER_COMMIT:
        engine_after_commit(api->engine, advance, exchange);
        break;
    case AFTER_WAIT:
        if (from_http)
            park(exchange);
        else
            loop_post(api->loop, park, exchange);
    }
}

/* Runs the next stage on this thread, and says whether another follows. */
static bool run_stage(struct exchange *exchange)
{
    const struct error *failure =
        exchange->place == AFTER_COMMIT ? engine_commit_failure(exchange->api->engine) : NULL;
    stage *current = TAKE(exchange->next);

    if (failure)
        exchange->error = *failure;
    else if (current(exchange) >= 0)
        exchange->error.code = ERROR_NONE; /* a stage may have recovered from one */
    return exchange->next != NULL;
}

static void advance(void *context)
{
    struct exchange *exchange = context;
    const bool at_http = exchange->place == AT_HTTP || exchange->place == AFTER_WAIT;

    if (run_stage(exchange))
        send_on(exchange, at_http);
    else if (at_http)
        finish(exchange);
    else
        loop_post(exchange->api->loop, finish, exchange);
}

bool exchange_run(struct exchange *exchange, enum stage_place place, stage *first)
{
    exchange_then(exchange, place, first);
    if (place == AT_HTTP && !run_stage(exchange))
        return true;
    send_on(exchange, true);
    return false;
}

int exchange_then(struct exchange *exchange, enum stage_place place, stage *next)
{
    exchange->place = place;
    exchange->next = next;
    return 1;
}

int exchange_wait(struct exchange *exchange, const char *topic, int64_t until_ms, stage *next)
{
    exchange->topic_name = topic;
    exchange->wait_until_ms = until_ms;
    return exchange_then(exchange, AFTER_WAIT, next);
}

bool exchange_may_wait(const struct exchange *exchange, int64_t until_ms)
{
    const struct api *api = exchange->api;

    return until_ms > 0 && clock_now_ms() < until_ms && !exchange->client_gone && !api->closing &&
           api->waiting_count < api->config.most_waiting;
}

/* Turns. Thousands of hosts deliver at the same moment. Taking a few at a time keeps their pieces large and
 * leaves the threads to other requests, while TCP holds the rest back. A turn soon runs out, and its upload
 * then goes on beside the next, so hosts that stall cannot keep the others waiting. */

enum {
    TURNS_AT_ONCE = 16,
    TURN_MS = 250,
};

struct turns {
    char group[TEXT_NAME_SIZE]; /* also the topic that its exchanges wait for */
    size_t taken;
    UT_hash_handle hh;
};

static struct turns *find_turns(const struct api *api, const char *group)
{
    struct turns *turns;

    HASH_FIND_STR(api->turns, group, turns);
    return turns;
}

void exchange_end_turn(void *context)
{
    struct exchange *exchange = context;
    struct api *api = exchange->api;
    struct turns *turns = TAKE(exchange->turn.among);

    if (!turns)
        return;
    loop_clear_timer(api->loop, &exchange->turn.end);

    const struct topic *topic = find_topic(api, turns->group);

    if (--turns->taken < TURNS_AT_ONCE && topic)
        wake(TAILQ_FIRST(&topic->waiting));
    if (turns->taken == 0) {
        HASH_DEL(api->turns, turns);
        free(turns);
    }
}

static int begin_turn(struct exchange *exchange)
{
    struct api *api = exchange->api;
    struct turns *turns = find_turns(api, exchange->turn.group);

    if (!turns) {
        turns = NEW(struct turns);
        TEXT_PRINT(turns->group, "%s", exchange->turn.group);
        HASH_ADD_STR(api->turns, group, turns);
    }
    turns->taken++;
    exchange->turn.among = turns;
    loop_set_timer(api->loop, &exchange->turn.end, clock_now_ms() + TURN_MS, exchange_end_turn, exchange);
    return exchange->turn.next(exchange);
}

int exchange_take_turn(struct exchange *exchange, const char *group, stage *next)
{
    const struct turns *turns = find_turns(exchange->api, group);

    exchange->turn.group = group;
    exchange->turn.next = next;
    if (turns && turns->taken >= TURNS_AT_ONCE)
        return exchange_wait(exchange, group, clock_now_ms() + MINUTE_MS, begin_turn);
    return begin_turn(exchange);
}
