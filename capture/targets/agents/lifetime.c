/* A target that agents have made, from its first message until it is forgotten. */
#include <stdlib.h>

#include "capture/targets/agents/roster.h"
#include "capture/targets/chronicle.h"
#include "core/base/log.h"

#define MARK_GROUP "agents"

enum {
    MEMORY_MS = 120000, /* how long after it was last heard from a target is expected back */
    MOST_TARGETS = 1024,
};

static void roster_free(struct roster *roster)
{
    own_traces_free(roster);
    questions_free(roster);
    lobby_free(roster);
    engine_clear_timer(roster->engine, &roster->health_review);
    chronicle_close(roster->target);
    while (roster->agents)
        agent_free(roster->agents);
    engine_clear_timer(roster->engine, &roster->expiry);
    json_decref(roster->start_order);
    json_decref(roster->families);
    free(roster->run);
    free(roster);
}

void agents_free_target(struct target *target)
{
    if (target->roster)
        roster_free(target->roster);
    target_free(target);
}

static void expire(void *context)
{
    struct roster *roster = context;

    if (roster->connected == 0 && !roster->starters && !job_is_awaited(roster->target->health) &&
        !schedule_has_traces(roster->target->schedule))
        agents_free_target(roster->target);
    else
        engine_set_timer(roster->engine, &roster->expiry, AGENT_RECONNECT_MS, expire, roster);
}

/* An attempt that stayed live in the database would bring the target back at the next start. */
static void forget(struct target *target)
{
    job_end_attempt(target->health, targets_now_ms(target->targets));
    agents_free_target(target);
}

static bool forget_longest_gone(struct targets *targets)
{
    struct target *oldest = NULL;

    FOREACH_TARGET(target, targets) {
        if (target_is_disconnected(target) && !schedule_has_traces(target->schedule) &&
            (!oldest || target->last_seen_ms < oldest->last_seen_ms))
            oldest = target;
    }
    if (oldest)
        forget(oldest);
    return oldest != NULL;
}

static bool is_ending_trace(const struct roster *roster)
{
    const char *id = schedule_active_trace(roster->target->schedule);
    struct live_trace *live = id ? live_find(roster->engine, id) : NULL;

    return live && live_record(live)->state == TRACE_COLLECTING;
}

static void review_health(void *context)
{
    struct roster *roster = context;

    job_review(roster->target->health, is_ending_trace(roster), targets_now_ms(roster->target->targets));
    chronicle_review(roster->target);
    engine_set_timer(roster->engine, &roster->health_review, SECOND_MS, review_health, roster);
}

static int make_room(struct targets *targets, const char *name, struct error *error)
{
    if (HASH_COUNT(targets->first) < MOST_TARGETS || forget_longest_gone(targets))
        return 0;
    error_set(error, ERROR_QUEUE_FULL, "the target %s is refused: %d others are in use, which is the most",
              name, MOST_TARGETS);
    error_hint(error, "Run another pathprof for further jobs.");
    if (!targets->complained_ms || clock_now_ms() > targets->complained_ms + MINUTE_MS) {
        targets->complained_ms = clock_now_ms();
        log_failure(LOG_LEVEL_WARNING, "a job cannot connect", error);
    }
    return -1;
}

static struct target *add_target(struct targets *targets, const char *name, bool pathways)
{
    struct target *target = target_new(targets, name, agent_driver(pathways), NULL);
    struct roster *roster = target->roster = NEW(struct roster);

    *roster =
        (struct roster){target, targets->engine, .expected_until_ms = clock_now_ms() + AGENT_RECONNECT_MS};
    TAILQ_INIT(&roster->own_traces);
    roster->families = json_object();
    chronicle_open(target, questions_ask_arrays);
    review_health(roster);
    engine_set_timer(roster->engine, &roster->expiry, AGENT_RECONNECT_MS, expire, roster);
    return target;
}

int roster_for(struct targets *targets, const struct agent_identity *from, struct roster **out,
               struct error *error)
{
    struct target *target = targets_find(targets, from->target);

    if (target && target->address)
        return identity_refuse(from, "a --target of the service", error);
    if (!target && make_room(targets, from->target, error) < 0)
        return -1;
    *out = (target ? target : add_target(targets, from->target, identity_is_on_pathways(from)))->roster;
    engine_set_timer(targets->engine, &(*out)->expiry, ROSTER_EXPIRY_MS, expire, *out);
    return 0;
}

struct target *agents_expect(struct targets *targets, const char *name, bool pathways)
{
    struct error ignored;

    return make_room(targets, name, &ignored) < 0 ? NULL : add_target(targets, name, pathways);
}

/* After a restart, a request should wait for the job's agent and not be told that there is no such target. */
static void remember(struct roster *roster, int64_t lifetime_ms)
{
    AUTO_FREE char *mark = text_format(MARK_GROUP "/%s", roster->target->name);

    store_mark_put(engine_store(roster->engine), mark, schedule_driver(roster->target->schedule)->pathways,
                   lifetime_ms, NULL);
    roster->remembered_ms = clock_now_ms();
}

void roster_remember(struct roster *roster)
{
    if (!roster->remembered_ms || clock_now_ms() >= roster->remembered_ms + MEMORY_MS / 2)
        remember(roster, MEMORY_MS);
}

int agents_expect_remembered(struct targets *targets, struct error *error)
{
    json_auto_t *marks = NULL;

    if (store_marks(engine_store(targets->engine), MARK_GROUP, &marks, error) < 0)
        return -1;
    FOREACH_MEMBER(name, pathways, marks) {
        if (!targets_find(targets, name) && text_is_name(name))
            agents_expect(targets, name, json_integer_value(pathways));
    }
    return 0;
}

int targets_forget(struct targets *targets, const char *name, struct error *error)
{
    struct target *target;

    if (targets_get(targets, name, &target, error) < 0)
        return -1;
    if (target->address)
        return FAIL(error, ERROR_WRONG_STATE, "target %s comes from --target; take it out there and restart",
                    name);
    if (!target_is_disconnected(target))
        return FAIL(error, ERROR_WRONG_STATE,
                    "target %s is connected, and would be back at once; end its job first", name);
    if (schedule_has_traces(target->schedule))
        return FAIL(error, ERROR_WRONG_STATE,
                    "target %s has traces that have not ended; wait for them, or cancel them first", name);
    remember(target->roster, 0);
    forget(target);
    return 0;
}
