/* One agent, from when it is first expected or heard until it is dismissed. */
#include <stdlib.h>

#include "capture/targets/agents/roster.h"

enum {
    QUIET_MS = 30000,    /* an agent that is silent for longer is not offered a trace */
    SILENCE_MS = 120000, /* one in a trace gets longer: a large stop holds Python's lock */
};

static void review(void *context);

/* The agent is looked at again once it has been silent for so long. */
static void set_presence(struct agent *agent, enum presence presence, int64_t silent_ms)
{
    struct roster *roster = agent->roster;
    const bool was_connected = agent->presence == AGENT_CONNECTED, is_connected = presence == AGENT_CONNECTED;

    agent->presence = presence;
    roster->connected += (size_t)is_connected - was_connected;
    if (is_connected && (!roster->speaker || agent->index < roster->speaker->index))
        roster->speaker = agent;
    if (!is_connected && roster->speaker == agent)
        roster->speaker = NULL;
    if (is_connected != was_connected)
        schedule_wake(roster->target->schedule);
    loop_set_timer(engine_loop(roster->engine), &agent->review, agent->heard_ms + silent_ms, review, agent);
}

void agent_connect(struct agent *agent)
{
    set_presence(agent, AGENT_CONNECTED, QUIET_MS);
}

void agent_free(struct agent *agent)
{
    struct roster *roster = agent->roster;

    engine_clear_timer(roster->engine, &agent->review);
    HASH_DEL(roster->agents, agent);
    if (agent->index >= 0)
        HASH_DELETE(by_index, roster->by_index, agent);
    free(agent->host);
    free(agent);
}

/* It may be repeated. */
static void depart(struct agent *agent, enum presence_seen presence)
{
    questions_drop(agent);
    roster_note_absence(agent->roster, agent->id, presence);
}

static void lose(struct agent *agent, const char *reason)
{
    struct error error;

    error_set(&error, ERROR_TARGET_UNREACHABLE, "%s", reason);
    depart(agent, agent->presence == AGENT_HUNG_UP ? SEEN_HUNG_UP : SEEN_SILENT);
    set_presence(agent, AGENT_LOST, ROSTER_EXPIRY_MS);
    part_drop(agent, &error);
    own_drop(agent, &error);
    roster_check(agent->roster);
}

void agent_dismiss(struct agent *agent, const char *reason)
{
    lose(agent, reason);
    agent_free(agent);
}

void agent_leave(struct agent *agent)
{
    depart(agent, SEEN_LEFT);
    agent_dismiss(agent, "the job exited during the trace");
}

static void review(void *context)
{
    struct agent *agent = context;
    const int64_t silent_ms = clock_now_ms() - agent->heard_ms;
    const bool is_tracing = agent->own || (agent->part.holding && agent->part.taken);
    const char *reason = agent->presence == AGENT_HUNG_UP ? "the job's agent went away during the trace"
                                                          : "the job's agent stopped answering";

    if (agent->presence == AGENT_CONNECTED && silent_ms < SILENCE_MS && is_tracing) {
        set_presence(agent, AGENT_CONNECTED, SILENCE_MS);
    } else if (agent->presence == AGENT_CONNECTED && silent_ms < SILENCE_MS && !agent->part.holding) {
        set_presence(agent, AGENT_QUIET, SILENCE_MS);
    } else if (agent->presence != AGENT_LOST && agent->count > 1) {
        lose(agent, reason);
    } else {
        agent_dismiss(agent, reason);
    }
}

void agent_hang_up(struct agent *agent)
{
    agent->heard_ms = clock_now_ms();
    set_presence(agent, AGENT_HUNG_UP, AGENT_RECONNECT_MS);
    roster_note_absence(agent->roster, agent->id, SEEN_CLOSING);
    roster_check(agent->roster);
}

void agent_give_index(struct agent *agent, int64_t index)
{
    if (agent->index >= 0 || index < 0 || roster_at(agent->roster, index))
        return;
    agent->index = index;
    HASH_ADD(by_index, agent->roster->by_index, index, sizeof index, agent);
    agent->roster->sorted = false;
}

struct agent *agent_new(struct roster *roster, const char *id, const char *host)
{
    struct agent *agent = NEW(struct agent);

    *agent = (struct agent){roster, .host = text_copy(host), .index = -1, .heard_ms = clock_now_ms()};
    TEXT_PRINT(agent->id, "%s", id);
    HASH_ADD_STR(roster->agents, id, agent);
    set_presence(agent, AGENT_EXPECTED, SILENCE_MS);
    return agent;
}

struct agent *agent_expect(struct roster *roster, const struct host *host)
{
    struct agent *agent = roster_find(roster->target, host->agent);

    if (!agent)
        agent = agent_new(roster, host->agent, host->name);
    agent_give_index(agent, host->index);
    return agent;
}
