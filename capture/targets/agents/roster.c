/* Who is there. Nothing here costs more in a larger job, unless it lists the hosts. */
#include "capture/targets/agents/roster.h"

#include <sys/param.h>

#include "core/base/invariant.h"

#define ONE_RUN_HOLD_MS 200 /* what a job that is killed has not told is lost */

void roster_check(const struct roster *roster)
{
    const size_t agents = HASH_COUNT(roster->agents);

    INVARIANT(roster->connected <= agents && roster->holding <= agents);
    INVARIANT(HASH_CNT(by_index, roster->by_index) <= agents);
    INVARIANT(IMPLIES(roster->speaker, roster->speaker->presence == AGENT_CONNECTED));
    INVARIANT(IMPLIES(roster->live, roster->holding > 0));
}

static bool is_in_a_trace(const struct agent *agent)
{
    return agent->part.holding || agent->own;
}

bool agent_is_present(const struct agent *agent)
{
    return agent->presence == AGENT_CONNECTED ||
           (is_in_a_trace(agent) && clock_now_ms() - agent->heard_ms < AGENT_RECONNECT_MS);
}

bool agent_is_of_the_job(const struct agent *agent)
{
    return agent->presence == AGENT_CONNECTED || agent->presence == AGENT_QUIET ||
           (agent->count > 1 && agent->count == agent->roster->count);
}

struct agent *roster_find(const struct target *target, const char *id)
{
    struct agent *agent = NULL;

    if (target && target->roster && id)
        HASH_FIND_STR(target->roster->agents, id, agent);
    return agent;
}

struct agent *roster_at(const struct roster *roster, int64_t index)
{
    struct agent *agent;

    HASH_FIND(by_index, roster->by_index, &index, sizeof index, agent);
    return agent;
}

static int lower_index_first(const struct agent *a, const struct agent *b)
{
    return (a->index > b->index) - (a->index < b->index);
}

void roster_sort(struct roster *roster)
{
    if (!roster->sorted)
        HASH_SORT(roster->agents, lower_index_first);
    roster->sorted = true;
}

size_t roster_connected_count(const struct roster *roster)
{
    return roster ? roster->connected : 0;
}

json_t *roster_connected_hosts(struct roster *roster)
{
    json_t *hosts = json_array();

    roster_sort(roster);
    MAP_FOREACH(agent, roster->agents) {
        if (agent->presence == AGENT_CONNECTED)
            json_array_append_new(hosts, json_text(agent->host));
    }
    return hosts;
}

bool roster_is_starting(const struct roster *roster)
{
    return roster && roster->starters && roster->connected == 0;
}

bool roster_has_all_hosts(const struct roster *roster)
{
    return roster->connected > 0 && (int64_t)roster->connected >= roster->count;
}

bool roster_is_expected(const struct roster *roster)
{
    return roster && !roster->target->last_seen_ms && clock_now_ms() < roster->expected_until_ms;
}

int identity_refuse(const struct agent_identity *from, const char *holder, struct error *error)
{
    return FAIL_HINT(error, ERROR_NAME_TAKEN, "Give this job a name of its own with PATHPROF_TARGET.",
                     "the target \"%s\" belongs to %s", from->target, holder);
}

bool identity_is_on_pathways(const struct agent_identity *from)
{
    return text_equal(from->backend, "pathways");
}

/* Processes that know nothing of each other can share a run, and then all say that they are 0 of 1. */
int64_t identity_index(const struct agent_identity *from)
{
    return from->count > 1 || identity_is_on_pathways(from) ? from->index : -1;
}

bool roster_has_place(const struct roster *roster, const struct agent_identity *from)
{
    const struct agent *before = roster_at(roster, identity_index(from));

    return !before || !agent_is_present(before) ||
           (before->presence != AGENT_CONNECTED && text_equal(before->host, from->host));
}

void roster_note_absence(const struct roster *roster, const char *id, enum presence_seen presence)
{
    job_on_absence(roster->target->health, id, presence, targets_now_ms(roster->target->targets));
}

int64_t roster_hold_ms(const struct roster *roster, const struct agent_poll *poll, int64_t usual_ms)
{
    if (poll->facts.more)
        return 0;
    if (engine_config(roster->engine)->record)
        return ONE_RUN_HOLD_MS;
    return poll->facts.text && job_is_watched(roster->target->health, targets_now_ms(roster->target->targets))
               ? MIN(usual_ms, WATCHFUL_HOLD_MS)
               : usual_ms;
}
