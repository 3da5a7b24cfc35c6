/* Who is there. Nothing that one agent says or does costs more in a larger job. */
#include "capture/targets/agents/roster.h"

#include <stdlib.h>

#include "core/base/invariant.h"
#include "core/base/log.h"

#define MARK_GROUP "agents"

enum {
    MEMORY_MS = 120000,  /* how long after it was last heard from a target is expected back */
    QUIET_MS = 30000,    /* an agent that is silent for longer is not offered a trace */
    SILENCE_MS = 120000, /* one in a trace gets longer: a large stop holds Python's lock */
    EXPIRY_MS = 3600000,
    MOST_HOSTS = 16384,
};

static void check(const struct roster *roster)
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

static void agent_free(struct agent *agent)
{
    struct roster *roster = agent->roster;

    engine_clear_timer(roster->engine, &agent->review);
    HASH_DEL(roster->agents, agent);
    if (agent->index >= 0)
        HASH_DELETE(by_index, roster->by_index, agent);
    free(agent->host);
    free(agent);
}

static void lose(struct agent *agent, const char *reason)
{
    struct error error;

    error_set(&error, ERROR_TARGET_UNREACHABLE, "%s", reason);
    records_depart(agent, agent->presence == AGENT_HUNG_UP ? SEEN_HUNG_UP : SEEN_SILENT);
    set_presence(agent, AGENT_LOST, EXPIRY_MS);
    part_drop(agent, &error);
    own_drop(agent, &error);
    check(agent->roster);
}

void roster_dismiss(struct agent *agent, const char *reason)
{
    lose(agent, reason);
    agent_free(agent);
}

bool agent_is_of_the_job(const struct agent *agent)
{
    return agent->presence == AGENT_CONNECTED || agent->presence == AGENT_QUIET ||
           (agent->count > 1 && agent->count == agent->roster->count);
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
        roster_dismiss(agent, reason);
    }
}

void roster_hang_up(struct agent *agent)
{
    agent->heard_ms = clock_now_ms();
    set_presence(agent, AGENT_HUNG_UP, AGENT_RECONNECT_MS);
    job_on_absence(agent->roster->target->health, agent->id, SEEN_CLOSING,
                   targets_now_ms(agent->roster->target->targets));
    check(agent->roster);
}

struct agent *roster_find(const struct target *target, const char *id)
{
    struct agent *agent = NULL;

    if (target && target->roster && id)
        HASH_FIND_STR(target->roster->agents, id, agent);
    return agent;
}

static struct agent *find_by_index(const struct roster *roster, int64_t index)
{
    struct agent *agent;

    HASH_FIND(by_index, roster->by_index, &index, sizeof index, agent);
    return agent;
}

static void give_index(struct agent *agent, int64_t index)
{
    if (agent->index >= 0 || index < 0 || find_by_index(agent->roster, index))
        return;
    agent->index = index;
    HASH_ADD(by_index, agent->roster->by_index, index, sizeof index, agent);
    agent->roster->sorted = false;
}

static struct agent *agent_new(struct roster *roster, const char *id, const char *host)
{
    struct agent *agent = NEW(struct agent);

    *agent = (struct agent){roster, .host = text_copy(host), .index = -1, .heard_ms = clock_now_ms()};
    TEXT_PRINT(agent->id, "%s", id);
    HASH_ADD_STR(roster->agents, id, agent);
    set_presence(agent, AGENT_EXPECTED, SILENCE_MS);
    return agent;
}

struct agent *roster_expect(struct roster *roster, const struct host *host)
{
    struct agent *agent = roster_find(roster->target, host->agent);

    if (!agent)
        agent = agent_new(roster, host->agent, host->name);
    give_index(agent, host->index);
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

bool roster_is_expected(const struct roster *roster)
{
    return roster && !roster->target->last_seen_ms && clock_now_ms() < roster->expected_until_ms;
}

struct availability roster_availability(const struct roster *roster)
{
    const bool more_to_come =
        roster_is_expected(roster) || (roster->connected > 0 && (int64_t)roster->connected < roster->count);

    if (roster_is_starting(roster))
        return (struct availability){false, clock_now_ms() + SECOND_MS, own_trace_running(roster)};
    return (struct availability){roster->connected > 0, more_to_come ? roster->expected_until_ms : 0,
                                 own_trace_running(roster)};
}

static void expire(void *context)
{
    struct roster *roster = context;

    if (roster->connected == 0 && !roster->starters && !job_is_awaited(roster->target->health) &&
        !schedule_has_traces(roster->target->schedule))
        target_free(roster->target);
    else
        engine_set_timer(roster->engine, &roster->expiry, AGENT_RECONNECT_MS, expire, roster);
}

static int add_target(struct targets *targets, const char *name, bool pathways, struct target **out,
                      struct error *error)
{
    if (targets_add(targets, name, agent_driver(pathways), out, error) < 0)
        return -1;

    struct roster *roster = (*out)->roster = NEW(struct roster);

    *roster =
        (struct roster){*out, targets->engine, .expected_until_ms = clock_now_ms() + AGENT_RECONNECT_MS};
    TAILQ_INIT(&roster->own_traces);
    roster->families = json_object();
    records_begin(roster);
    loop_set_timer(engine_loop(roster->engine), &roster->expiry, roster->expected_until_ms, expire, roster);
    return 0;
}

struct target *agents_expect(struct targets *targets, const char *name, bool pathways)
{
    struct target *target;
    struct error ignored;

    return add_target(targets, name, pathways, &target, &ignored) < 0 ? NULL : target;
}

void roster_free(struct roster *roster)
{
    if (!roster)
        return;
    own_traces_free(roster);
    questions_free(roster);
    lobby_free(roster);
    records_end(roster);
    while (roster->agents)
        agent_free(roster->agents);
    engine_clear_timer(roster->engine, &roster->expiry);
    json_decref(roster->start_order);
    json_decref(roster->families);
    free(roster->run);
    free(roster);
}

/* After a restart, a request should wait for the job's agent and not be told that there is no such target. */
static void remember(struct roster *roster, int64_t lifetime_ms)
{
    AUTO_FREE char *mark = text_format(MARK_GROUP "/%s", roster->target->name);

    store_mark_put(engine_store(roster->engine), mark, schedule_driver(roster->target->schedule)->pathways,
                   lifetime_ms, NULL);
    roster->remembered_ms = clock_now_ms();
}

void roster_expect_no_more(struct roster *roster)
{
    remember(roster, 0);
}

int agents_expect_remembered(struct targets *targets, struct error *error)
{
    json_auto_t *marks = NULL;
    const char *name;
    json_t *pathways;

    if (store_marks(engine_store(targets->engine), MARK_GROUP, &marks, error) < 0)
        return -1;
    json_object_foreach(marks, name, pathways) {
        if (!targets_find(targets, name) && text_is_name(name))
            agents_expect(targets, name, json_integer_value(pathways));
    }
    return 0;
}

static int refuse(const struct agent_identity *from, const char *holder, struct error *error)
{
    return FAIL_HINT(error, ERROR_NAME_TAKEN, "Give this job a name of its own with PATHPROF_TARGET.",
                     "the target \"%s\" belongs to %s", from->target, holder);
}

static bool is_on_pathways(const struct agent_identity *from)
{
    return text_equal(from->backend, "pathways");
}

/* Processes that know nothing of each other can share a run, and then all say that they are 0 of 1. */
static int64_t index_of(const struct agent_identity *from)
{
    return from->count > 1 || is_on_pathways(from) ? from->index : -1;
}

static int take_over(struct roster *roster, const struct agent_identity *from, struct error *error)
{
    MAP_FOREACH(agent, roster->agents) {
        if (agent_is_present(agent))
            return refuse(from, "another job that is running", error);
    }
    while (roster->agents)
        roster_dismiss(roster->agents, "a new run of the job took its place");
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
            roster_dismiss(agent, "the host was restarted");
        else if (agent->presence == AGENT_EXPECTED)
            roster_hang_up(agent);
    }
}

bool roster_knows_index(const struct roster *roster, const struct agent_identity *from)
{
    return find_by_index(roster, index_of(from));
}

bool roster_has_place(const struct roster *roster, const struct agent_identity *from)
{
    const struct agent *before = find_by_index(roster, index_of(from));

    return !before || !agent_is_present(before) ||
           (before->presence != AGENT_CONNECTED && text_equal(before->host, from->host));
}

static int make_room(struct roster *roster, const struct agent_identity *from, struct error *error)
{
    struct agent *before = find_by_index(roster, index_of(from));

    if (!roster_has_place(roster, from))
        return refuse(from, "another job that is running", error);
    if (before)
        roster_dismiss(before, "the host was restarted");
    if (index_of(from) < 0 && roster->connected < HASH_COUNT(roster->agents))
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
            roster_dismiss(agent, "the job was restarted without this process");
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
    give_index(agent, index_of(from));
    agent->count = roster->count = from->count;
    schedule_set_driver(roster->target->schedule, agent_driver(is_on_pathways(from)));
    set_presence(agent, AGENT_CONNECTED, QUIET_MS);
    if (roster->connected < HASH_COUNT(roster->agents) &&
        (resized || (index_of(from) >= 0 && (int64_t)roster->connected >= roster->count)))
        dismiss_the_absent(roster);
}

int roster_for(struct targets *targets, const struct agent_identity *from, struct roster **out,
               struct error *error)
{
    struct target *target = targets_find(targets, from->target);

    if (target && target->address)
        return refuse(from, "a --target of the service", error);
    if (!target && add_target(targets, from->target, is_on_pathways(from), &target, error) < 0)
        return -1;
    *out = target->roster;
    engine_set_timer(targets->engine, &(*out)->expiry, EXPIRY_MS, expire, *out);
    return 0;
}

int roster_hear(struct targets *targets, const struct agent_identity *from, struct agent **out,
                struct error *error)
{
    struct agent *agent = roster_find(targets_find(targets, from->target), from->agent);
    const int64_t now_ms = clock_now_ms();
    struct roster *roster = NULL;

    if (roster_for(targets, from, &roster, error) < 0)
        return -1;
    if (!agent && (text_equal(roster->run, from->run) ? make_room : take_over)(roster, from, error) < 0)
        return -1;
    if (!agent)
        agent = agent_new(roster, from->agent, from->host);
    agent->heard_ms = now_ms;
    if (!agent->count)
        welcome(agent, from);
    set_presence(agent, AGENT_CONNECTED, QUIET_MS);
    lobby_on_enrolment(agent);
    roster->target->last_seen_ms = clock_wall_ms();
    if (!roster->remembered_ms || now_ms >= roster->remembered_ms + MEMORY_MS / 2)
        remember(roster, MEMORY_MS);
    check(roster);
    *out = agent;
    return 0;
}
