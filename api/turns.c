/* Thousands of hosts deliver at the same moment. Taking a few at a time keeps their pieces large and leaves
 * the threads to other requests, while TCP holds the rest back. A turn soon runs out, and its upload then
 * goes on beside the next, so hosts that stall cannot keep the others waiting. */
#include <stdlib.h>

#include "api/dispatch.h"
#include "core/base/clock.h"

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
    if (--turns->taken < TURNS_AT_ONCE)
        exchanges_wake_one(api, turns->group);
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
