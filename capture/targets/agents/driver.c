/* The agents' route. It runs on the engine's thread and sends nothing: it gives each agent a part in the
 * trace. */
#include <inttypes.h>
#include <sys/param.h>

#include "capture/targets/agents/roster.h"

enum {
    ALIGN_US = 20000, /* how far ahead several hosts are told to start */
    ALIGN_EACH_US = 250,
};

static struct roster *roster_of(const void *target)
{
    return ((const struct target *)target)->roster;
}

static struct availability availability(const void *target)
{
    const struct roster *roster = roster_of(target);
    const bool more_to_come =
        roster_is_expected(roster) || (roster->connected > 0 && (int64_t)roster->connected < roster->count);

    if (roster_is_starting(roster))
        return (struct availability){false, clock_now_ms() + SECOND_MS, own_trace_running(roster)};
    return (struct availability){roster->connected > 0, more_to_come ? roster->expected_until_ms : 0,
                                 own_trace_running(roster)};
}

static void enlist(void *target, struct live_trace *live)
{
    struct roster *roster = roster_of(target);
    struct trace *trace = live_record(live);
    const int64_t limit = trace->pathways ? 0 : json_get_integer(trace->options, "max_num_hosts");

    roster_sort(roster);
    MAP_FOREACH(agent, roster->agents) {
        if (limit ? (int64_t)hosts_count(&trace->hosts) == limit || agent->presence != AGENT_CONNECTED
                  : !agent_is_of_the_job(agent))
            continue;

        struct host *host = hosts_add_unique(&trace->hosts, agent->host);

        host->agent = text_copy(agent->id);
        host->index = agent->index;
    }
    if ((int64_t)hosts_count(&trace->hosts) < (limit ? MIN(limit, roster->count) : roster->count))
        warning_add(trace->warnings, "hosts_missing",
                    "only %zu of the job's %" PRId64 " hosts have an agent connected",
                    hosts_count(&trace->hosts), roster->count);
    text_replace(&trace->run, roster->run);
}

static json_t *make_start_order(struct live_trace *live)
{
    const struct trace *trace = live_record(live);
    const struct options options = options_view(trace->options);
    const bool raw = json_object_get(trace->request, "profile_request") != NULL;
    json_t *attributes = json_object();

    for (const struct field *field = option_fields; field->name; field++) {
        const json_t *value = json_object_get(trace->options, field->name);

        if (field->tags & (CARRIES_TRACING | CARRIES_SWITCHES) && !json_is_null(value))
            json_object_set_new(attributes, field->name, json_deep_copy(value));
    }
    return json_pack("{ss ss sI so? ss? so so? so? so*}", "trace", trace->id, "action", "start",
                     "duration_ms", (json_int_t)live_duration_ms(live), "steps",
                     options.steps ? json_integer(options.steps) : NULL, "log_dir",
                     trace->owns_files ? NULL : options.log_dir, "options", attributes, "max_num_hosts",
                     trace->pathways && options.max_num_hosts ? json_integer(options.max_num_hosts) : NULL,
                     "profile_request", raw ? json_deep_copy(trace->profile_request) : NULL,
                     "max_growth_bytes", json_deep_copy(json_object_get(trace->request, "max_growth_bytes")));
}

static void start(void *target, struct live_trace *live)
{
    struct roster *roster = roster_of(target);
    struct hosts *hosts = &live_record(live)->hosts;
    const int64_t count = (int64_t)hosts_count(hosts);
    struct error absent;

    error_set(&absent, ERROR_TARGET_UNREACHABLE, "the host's agent is not connected");
    MAP_FOREACH(agent, roster->agents) {
        part_set_holding(agent, false); /* of a trace whose draining ran out */
    }
    FOREACH_HOST(host, hosts) {
        struct agent *agent = roster_find(target, host->agent);

        if (agent && agent->presence == AGENT_CONNECTED)
            part_give(agent, live, host, false);
        else
            live_on_host(live, host, TRACE_FAILED, &absent);
    }
    roster->live = live;
    roster->start_order = make_start_order(live);
    roster->start_us = clock_now_us() + (count > 1 ? ALIGN_US + count * ALIGN_EACH_US : 0);
    engine_announce(roster->engine, roster->target->name);
    parts_release_if_free(roster);
}

static void resume(void *target, struct live_trace *live)
{
    struct roster *roster = roster_of(target);
    const struct trace *trace = live_record(live);

    text_replace(&roster->run, trace->run);
    FOREACH_HOST(host, &trace->hosts) {
        struct agent *agent =
            host->agent && !trace_state_ended(host->state) ? agent_expect(roster, host) : NULL;

        if (agent && trace->source != SOURCE_JOB)
            part_give(agent, live, host, true);
    }
    if (trace->source == SOURCE_JOB) {
        own_resume(roster, live);
        return;
    }
    roster->live = live;
    parts_release_if_free(roster);
}

/* The target drains until every agent has let go, or that seems hopeless. But a few hosts that hang must
 * not keep the rest from being traced, and an agent whose profiler is not free refuses a start by itself. */
static void let_go(struct roster *roster, struct live_trace *live)
{
    const bool only_some_hang =
        live_order(live) == ORDER_ABANDON && live_record(live)->hosts.in_state[TRACE_SUCCEEDED] > 0;

    if (!only_some_hang)
        schedule_drain(roster->target->schedule,
                       clock_now_ms() +
                           MAX(engine_config(roster->engine)->collect_timeout_ms, AGENT_RECONNECT_MS));
    parts_release_trace(roster);
}

static void pass_order(void *target, struct live_trace *live)
{
    struct roster *roster = roster_of(target);

    if (live_record(live)->source == SOURCE_JOB) {
        own_abandon(roster, live);
        return;
    }
    MAP_FOREACH(agent, roster->agents) {
        if (agent->part.holding)
            agent->part.order = live_order(live);
    }
    engine_announce(roster->engine, roster->target->name);
    if (live_order(live) >= ORDER_CANCEL)
        let_go(roster, live);
}

#define AGENT_DRIVER(route_text, on_pathways)                                                     \
    {                                                                                             \
        .kind = "agent", .route = (route_text), .pathways = (on_pathways),                        \
        .carries = CARRIES_TRACING | CARRIES_SWITCHES | CARRIES_HOST_LIMIT | CARRIES_STEPS |      \
                   ((on_pathways) ? CARRIES_RAW_REQUEST : 0),                                     \
        .availability = availability, .enlist = enlist, .start = start, .pass_order = pass_order, \
        .resume = resume                                                                          \
    }

const struct driver *agent_driver(bool pathways)
{
    static const struct driver drivers[] = {AGENT_DRIVER("the agent of a plain JAX job", false),
                                            AGENT_DRIVER("the agent of a Pathways job", true)};

    return &drivers[pathways];
}
