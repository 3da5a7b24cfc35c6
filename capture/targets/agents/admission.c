/* Gives a new agent its place among a target's hosts, or refuses it as another job's. */
#include "capture/targets/agents/roster.h"
#include "core/base/log.h"

#define MOST_HOSTS 16384

static int take_over(struct roster *roster, const struct agent_identity *from, struct error *error)
{
    MAP_FOREACH(agent, roster->agents) {
        if (agent_is_present(agent))
            return identity_refuse(from, "another job that is running", error);
    }
    while (roster->agents)
        agent_dismiss(roster->agents, "a new run of the job took its place");
    text_replace(&roster->run, from->run);
    json_object_clear(roster->families);
    return 0;
}

/* Without numbers, only its name says which host a new process is. But if the job could reach us, the
 * processes that we still expect from before the restart have had their chance too. */
static void replace_by_name(struct roster *roster, const struct agent_identity *from)
{
    for (struct agent *agent = roster->agents, *next; agent; agent = next) {
        next = agent->hh.next;
        if (agent->presence != AGENT_CONNECTED && agent->index < 0 && text_equal(agent->host, from->host) &&
            (!agent_is_present(agent) || agent->presence == AGENT_EXPECTED))
            agent_dismiss(agent, "the host was restarted");
        else if (agent->presence == AGENT_EXPECTED)
            agent_hang_up(agent);
    }
}

static int make_room(struct roster *roster, const struct agent_identity *from, struct error *error)
{
    struct agent *before = roster_at(roster, identity_index(from));

    if (!roster_has_place(roster, from))
        return identity_refuse(from, "another job that is running", error);
    if (before)
        agent_dismiss(before, "the host was restarted");
    if (identity_index(from) < 0 && roster->connected < HASH_COUNT(roster->agents))
        replace_by_name(roster, from);
    if (HASH_COUNT(roster->agents) >= MOST_HOSTS)
        return FAIL(error, ERROR_QUEUE_FULL, "a target has at most %d hosts", MOST_HOSTS);
    return 0;
}

static void dismiss_the_absent(struct roster *roster)
{
    for (struct agent *agent = roster->agents, *next; agent; agent = next) {
        next = agent->hh.next;
        if (agent->presence != AGENT_CONNECTED)
            agent_dismiss(agent, "the job was restarted without this process");
    }
}

/* A job that has changed its size, or has all its hosts, has no place for those who are absent. */
static void welcome(struct agent *agent, const struct agent_identity *from)
{
    struct roster *roster = agent->roster;
    const bool resized = roster->count && roster->count != from->count;

    if (roster->connected == 0) {
        log_info("target %s is connected, from %s", roster->target->name, from->host);
        roster->expected_until_ms = clock_now_ms() + AGENT_RECONNECT_MS;
        roster->remembered_ms = 0;
    }
    if (from->family && json_object_size(roster->families) < MOST_HOSTS)
        json_object_set(roster->families, from->family, json_true());
    text_replace(&agent->host, from->host);
    agent_give_index(agent, identity_index(from));
    agent->count = roster->count = from->count;
    schedule_set_driver(roster->target->schedule, agent_driver(identity_is_on_pathways(from)));
    agent_connect(agent);
    if (roster->connected < HASH_COUNT(roster->agents) &&
        (resized || (identity_index(from) >= 0 && (int64_t)roster->connected >= roster->count)))
        dismiss_the_absent(roster);
}

int admit_agent(struct targets *targets, const struct agent_identity *from, struct agent **out,
                struct error *error)
{
    struct agent *agent = roster_find_sender(targets, from);
    struct roster *roster = NULL;

    if (roster_for(targets, from, &roster, error) < 0)
        return -1;
    if (!agent && (text_equal(roster->run, from->run) ? make_room : take_over)(roster, from, error) < 0)
        return -1;
    if (!agent)
        agent = agent_new(roster, from->agent, from->host);
    agent->heard_ms = clock_now_ms();
    if (!agent->count)
        welcome(agent, from);
    agent_connect(agent);
    lobby_on_enrolment(agent);
    roster->target->last_seen_ms = clock_wall_ms();
    roster_remember(roster);
    roster_check(roster);
    *out = agent;
    return 0;
}
