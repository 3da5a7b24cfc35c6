#include "capture/targets/agents/agents.h"

#include <stdlib.h>

#include "capture/targets/targets.h"
#include "capture/triggers/rules.h"
#include "core/base/log.h"

#define MARK_GROUP "agents"

enum {
    MEMORY_MS = 120000, /* how long after it was last heard from a target is expected back */
    HOLD_MS = 3000,
    WATCHFUL_HOLD_MS = 1000, /* while a rule waits for slow steps */
    QUIET_MS = 30000,        /* an agent that is silent for longer is not offered a trace */
    SILENCE_MS = 120000,     /* one in a trace gets longer: a large stop holds Python's lock */
    EXPIRY_MS = 3600000,
    SWEEP_MS = 1000,
    MOST_TARGETS = 1024,
    MOST_HOSTS = 16384,
};

static bool is_in_a_trace(const struct agent *agent)
{
    return agent->part.holding || agent->own_trace[0];
}

bool agent_is_connected(const struct agent *agent)
{
    return !agent->hung_up && !agent->remembered &&
           clock_now_ms() - agent->heard_ms < (is_in_a_trace(agent) ? SILENCE_MS : QUIET_MS);
}

/* Whether another job must keep off its name. */
static bool is_present(const struct agent *agent)
{
    return agent_is_connected(agent) ||
           (is_in_a_trace(agent) && clock_now_ms() - agent->heard_ms < AGENT_RECONNECT_MS);
}

static struct agent *first_that(const struct target *target, bool (*holds)(const struct agent *))
{
    struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        if (holds(agent))
            break;
    }
    return agent;
}

bool agents_any_connected(const struct target *target)
{
    return first_that(target, agent_is_connected) != NULL;
}

bool agents_are_gathering(const struct target *target)
{
    int64_t connected = 0;
    const struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        connected += agent_is_connected(agent);
    }
    return connected < target->expected_hosts && clock_now_ms() < target->gathering_until_ms;
}

json_t *agents_connected_hosts(const struct target *target)
{
    json_t *hosts = json_array();
    const struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        if (agent_is_connected(agent))
            json_array_append_new(hosts, json_text(agent->host));
    }
    return hosts;
}

struct agent *agent_find(const struct target *target, const char *id)
{
    struct agent *agent = target ? TAILQ_FIRST(&target->agents) : NULL;

    while (agent && !text_equal(agent->id, id))
        agent = TAILQ_NEXT(agent, link);
    return agent;
}

static void file_by_index(struct agent *agent)
{
    struct agents *agents = &agent->target->agents;
    struct agent *before = TAILQ_LAST(agents, agents);

    while (before && before->index > agent->index)
        before = TAILQ_PREV(before, agents, link);
    if (before)
        TAILQ_INSERT_AFTER(agents, before, agent, link);
    else
        TAILQ_INSERT_HEAD(agents, agent, link);
}

struct agent *agent_remember(struct target *target, const char *id, const char *host)
{
    struct agent *agent = agent_find(target, id);

    if (agent)
        return agent;
    agent = NEW(struct agent);
    *agent = (struct agent){target, .host = text_copy(host), .index = -1, .heard_ms = clock_now_ms(),
                            .remembered = true};
    TEXT_PRINT(agent->id, "%s", id);
    TAILQ_INSERT_HEAD(&target->agents, agent, link);
    return agent;
}

static void agent_free(struct agent *agent)
{
    TAILQ_REMOVE(&agent->target->agents, agent, link);
    free(agent->host);
    free(agent);
}

void agents_free(struct target *target)
{
    while (!TAILQ_EMPTY(&target->agents))
        agent_free(TAILQ_FIRST(&target->agents));
}

static void lose(struct agent *agent, const char *reason)
{
    struct error error;

    error_set(&error, ERROR_TARGET_UNREACHABLE, "%s", reason);
    agent_drop_part(agent, &error);
    agent_drop_own_trace(agent, &error);
}

static void dismiss(struct agent *agent, const char *reason)
{
    lose(agent, reason);
    target_wake(agent->target);
    agent_free(agent);
}

static void sweep_target(struct target *target, int64_t now_ms)
{
    for (struct agent *agent = TAILQ_FIRST(&target->agents), *next; agent; agent = next) {
        const int64_t silent_ms = now_ms - agent->heard_ms;

        next = TAILQ_NEXT(agent, link);
        if (agent->remembered && agent->part.holding && target->active)
            continue; /* it has until the trace's deadline */
        if (silent_ms > EXPIRY_MS)
            dismiss(agent, "the agent has long been absent");
        else if (agent->hung_up && silent_ms > AGENT_RECONNECT_MS)
            lose(agent, "the job's agent went away during the trace");
        else if (silent_ms > SILENCE_MS ||
                 (agent->part.holding && !agent->part.taken && silent_ms > QUIET_MS))
            lose(agent, "the job's agent stopped answering");
    }
    if (TAILQ_EMPTY(&target->agents) && target->capture_count == 0 && now_ms > target->expires_ms)
        target_free(target);
    else
        target_wake(target);
}

static void sweep(void *context)
{
    struct engine *engine = context;
    const int64_t now_ms = clock_now_ms();

    for (struct target *target = TAILQ_FIRST(&engine->targets), *next; target; target = next) {
        next = TAILQ_NEXT(target, link);
        if (!target->address) {
            sweep_target(target, now_ms);
            loop_set_timer(engine->loop, &engine->agent_sweep, now_ms + SWEEP_MS, sweep, engine);
        }
    }
}

static const struct driver *driver_for(const char *backend)
{
    return text_equal(backend, "pathways") ? &pathways_agent_driver : &jax_agent_driver;
}

struct target *agents_expect(struct engine *engine, const char *name, const char *backend)
{
    loop_set_timer(engine->loop, &engine->agent_sweep, clock_now_ms(), sweep, engine);

    struct target *target = target_new(engine, name, driver_for(backend));

    target->expires_ms = clock_now_ms() + AGENT_RECONNECT_MS;
    return target;
}

/* After a restart, a request should wait for the job's agent and not be told that there is no such target. */
static void remember(struct target *target, int64_t now_ms)
{
    struct error ignored;

    if (target->remembered_ms && now_ms < target->remembered_ms + MEMORY_MS / 2)
        return;

    AUTO_FREE char *mark = text_format(MARK_GROUP "/%s", target->name);

    store_mark_put(target->engine->store, mark, target->driver->pathways, MEMORY_MS, &ignored);
    target->remembered_ms = now_ms;
}

int agents_expect_remembered(struct engine *engine, struct error *error)
{
    json_auto_t *marks = NULL;
    const char *name;
    json_t *pathways;

    if (store_marks(engine->store, MARK_GROUP, &marks, error) < 0)
        return -1;
    json_object_foreach(marks, name, pathways) {
        if (!target_find(engine, name) && text_is_name(name))
            agents_expect(engine, name, json_integer_value(pathways) ? "pathways" : "jax");
    }
    return 0;
}

static int refuse(const struct agent_identity *from, const char *holder, struct error *error)
{
    return FAIL_HINT(error, ERROR_NAME_TAKEN, "Give this job a name of its own with PATHPROF_TARGET.",
                     "the target \"%s\" belongs to %s", from->target, holder);
}

static int take_over(struct target *target, const struct agent_identity *from, struct error *error)
{
    if (first_that(target, is_present))
        return refuse(from, "another job that is running", error);
    while (!TAILQ_EMPTY(&target->agents))
        dismiss(TAILQ_FIRST(&target->agents), "a new run of the job took its place");
    free(target->run);
    target->run = text_copy(from->run);
    target->steps.count = 0;
    return 0;
}

/* A restarted process takes its predecessor's place. A twin of a live one belongs to another job. */
static int make_room(struct target *target, const struct agent_identity *from, struct error *error)
{
    const bool index_is_unique = from->count > 1 || driver_for(from->backend)->pathways;
    size_t count = 0;

    for (struct agent *agent = TAILQ_FIRST(&target->agents), *next; agent; agent = next, count++) {
        next = TAILQ_NEXT(agent, link);
        if (index_is_unique ? agent->index != from->index : !text_equal(agent->host, from->host))
            continue;
        if (!is_present(agent))
            dismiss(agent, "the host was restarted");
        else if (index_is_unique)
            return refuse(from, "another job that is running", error);
    }
    return count < MOST_HOSTS ? 0
                              : FAIL(error, ERROR_QUEUE_FULL, "a target has at most %d hosts", MOST_HOSTS);
}

static void welcome(struct agent *agent, const struct agent_identity *from)
{
    struct target *target = agent->target;

    if (!agents_any_connected(target)) {
        log_info("target %s is connected, from %s", target->name, from->host);
        target->gathering_until_ms = clock_now_ms() + AGENT_RECONNECT_MS;
        target->remembered_ms = 0;
    }
    TAILQ_REMOVE(&target->agents, agent, link);
    agent->index = from->index;
    file_by_index(agent);
    agent->remembered = false;
    target->driver = driver_for(from->backend);
    target->expected_hosts = from->count;
}

static int hear_from(struct engine *engine, const struct agent_identity *from, struct agent **out,
                     struct error *error)
{
    struct target *target = target_find(engine, from->target);
    struct agent *agent = agent_find(target, from->agent);

    if (target && target->address)
        return refuse(from, "a --target of the service", error);
    if (!target && engine->target_count >= MOST_TARGETS)
        return FAIL(error, ERROR_QUEUE_FULL, "there are %d targets already, which is the most", MOST_TARGETS);
    if (!target)
        target = agents_expect(engine, from->target, from->backend);
    if (!agent && (text_equal(target->run, from->run) ? make_room : take_over)(target, from, error) < 0)
        return -1;
    if (!agent)
        agent = agent_remember(target, from->agent, from->host);
    if (!agent_is_connected(agent))
        target_wake(target);
    if (agent->remembered)
        welcome(agent, from);
    agent->hung_up = false;
    agent->heard_ms = clock_now_ms();
    target->expires_ms = agent->heard_ms + EXPIRY_MS;
    remember(target, agent->heard_ms);
    target->last_seen_ms = clock_wall_ms();
    *out = agent;
    return 0;
}

int agents_on_poll(struct engine *engine, const struct agent_poll *poll, struct poll_ticket *ticket,
                   struct error *error)
{
    struct agent *agent = NULL;

    if (hear_from(engine, &poll->from, &agent, error) < 0)
        return -1;
    if (poll->leaving) {
        dismiss(agent, "the job exited during the trace");
        return 0;
    }
    agent_check_part(agent, poll);
    /* The hosts of a job step together, so one of them speaks for all. */
    if (agent == first_that(agent->target, agent_is_connected))
        rules_observe_steps(agent->target, poll->steps_ms);
    *ticket =
        (struct poll_ticket){++agent->polls, rules_watch_steps(agent->target) ? WATCHFUL_HOLD_MS : HOLD_MS};
    return 0;
}

void agents_on_hang_up(struct engine *engine, const char *target, const char *id, uint64_t serial)
{
    struct agent *agent = agent_find(target_find(engine, target), id);

    if (agent && agent->polls == serial) {
        agent->hung_up = true;
        agent->heard_ms = clock_now_ms();
    }
}

int agents_on_report(struct engine *engine, const struct agent_report *report, struct error *error)
{
    struct agent *agent = NULL;

    if (hear_from(engine, &report->from, &agent, error) < 0)
        return -1;
    if (report->job)
        return agent_report_own_trace(agent, report, error);
    agent_report_part(agent, report);
    return 0;
}
