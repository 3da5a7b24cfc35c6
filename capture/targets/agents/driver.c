/* The agents' route. It runs on the engine's thread and sends nothing: it gives each agent a part in the
 * trace, and the agent is shown the order at each poll until it says that it has taken it. */
#include <inttypes.h>
#include <sys/param.h>

#include "capture/targets/agents/roster.h"

enum {
    ALIGN_US = 20000, /* how far ahead several hosts are told to start */
    ALIGN_EACH_US = 250,
    MOST_WARNINGS = 64,
};

static struct roster *roster_of(const void *target)
{
    return ((const struct target *)target)->roster;
}

static struct availability availability(const void *target)
{
    return roster_availability(roster_of(target));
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

static void set_holding(struct agent *agent, bool holding)
{
    agent->roster->holding += (size_t)holding - agent->part.holding;
    agent->part.holding = holding;
}

static void give_part(struct agent *agent, struct live_trace *live, const struct host *host, bool resumed)
{
    set_holding(agent, false);
    agent->part = (struct part){.order = live_order(live), .resumed = resumed, .taken = resumed};
    TEXT_PRINT(agent->part.trace, "%s", live_record(live)->id);
    TEXT_PRINT(agent->part.host, "%s", host->name);
    agent->incoming_bytes = 0;
    set_holding(agent, true);
}

static void release_trace(struct roster *roster)
{
    json_decref(TAKE(roster->start_order));
    if (roster->live)
        live_on_released(TAKE(roster->live));
}

static void release_if_free(struct roster *roster)
{
    if (roster->holding > 0)
        return;
    schedule_drain(roster->target->schedule, 0);
    release_trace(roster);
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
        set_holding(agent, false); /* of a trace whose draining ran out */
    }
    FOREACH_HOST(host, hosts) {
        struct agent *agent = roster_find(target, host->agent);

        if (agent && agent->presence == AGENT_CONNECTED)
            give_part(agent, live, host, false);
        else
            live_on_host(live, host, TRACE_FAILED, &absent);
    }
    roster->live = live;
    roster->start_order = make_start_order(live);
    roster->start_us = clock_now_us() + (count > 1 ? ALIGN_US + count * ALIGN_EACH_US : 0);
    engine_announce(roster->engine, roster->target->name);
    release_if_free(roster);
}

static void resume(void *target, struct live_trace *live)
{
    struct roster *roster = roster_of(target);
    const struct trace *trace = live_record(live);

    text_replace(&roster->run, trace->run);
    if (trace->source == SOURCE_JOB) {
        own_resume(roster, live);
        return;
    }
    FOREACH_HOST(host, &trace->hosts) {
        if (host->agent && !trace_state_ended(host->state))
            give_part(roster_expect(roster, host), live, host, true);
    }
    roster->live = live;
    release_if_free(roster);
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
    release_trace(roster);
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

struct host *part_host(const struct agent *agent)
{
    struct live_trace *live = agent->roster->live;

    return live && agent->part.holding ? hosts_find(&live_record(live)->hosts, agent->part.host) : NULL;
}

static void release_part(struct agent *agent)
{
    set_holding(agent, false);
    release_if_free(agent->roster);
}

void part_drop(struct agent *agent, const struct error *error)
{
    struct host *host = part_host(agent);

    if (host)
        live_on_host(agent->roster->live, host, TRACE_FAILED, error);
    if (agent->part.holding)
        release_part(agent);
}

void part_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    struct error error;

    if (text_equal(poll->trace, agent->part.trace)) {
        agent->part.taken = true;
    } else if (agent->part.holding && agent->part.resumed) {
        error_set(&error, ERROR_INTERRUPTED, "pathprof stopped before the start had reached the job");
        part_drop(agent, &error);
    }
}

json_t *part_next_order(const struct agent *agent, const struct agent_poll *poll, int64_t *start_us)
{
    const struct part *part = &agent->part;
    const bool has_it = text_equal(poll->trace, part->trace);

    if (part_host(agent) && !part->taken) {
        json_t *order = json_deep_copy(agent->roster->start_order); /* it goes to another thread */

        json_object_set_new(order, "host", json_string(part->host));
        *start_us = agent->roster->start_us;
        return order;
    }
    /* A trace that we have given up, or know nothing of, must not run on in the job. */
    if (!part->holding && poll->trace && text_equal(poll->action, "start") &&
        (!has_it || part->order >= ORDER_CANCEL))
        return json_pack("{ss ss}", "trace", poll->trace, "action", "cancel");
    if (!part->holding || part->order == ORDER_RUN)
        return NULL;

    const char *action = part->order == ORDER_STOP ? "stop" : "cancel";

    return has_it && text_equal(poll->action, action)
               ? NULL
               : json_pack("{ss ss}", "trace", part->trace, "action", action);
}

void apply_report(struct live_trace *live, struct host *host, const struct agent_report *report,
                  enum trace_state state)
{
    size_t index;
    json_t *warning;

    json_array_foreach(report->warnings, index, warning) {
        if (text_is_name(json_get_text(warning, "code")) &&
            json_array_size(live_record(live)->warnings) < MOST_WARNINGS)
            live_on_warning(live, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    live_on_host(live, host, state, &report->error);
}

static void update_host(struct live_trace *live, struct host *host, const struct agent_report *report)
{
    const struct trace *trace = live_record(live);
    AUTO_FREE char *file = host_file_name(host->name);
    struct error error;

    if (report->own_file && !trace->owns_files)
        text_replace(&host->file, report->own_file);
    if (report->folder_unknown)
        live_on_folder_unknown(live);
    if (report->state == TRACE_SUCCEEDED && trace->owns_files && !file_list_find(&trace->files, file)) {
        error_set(&error, ERROR_NO_FILES, "the agent reported success, but uploaded no file");
        live_on_host(live, host, TRACE_FAILED, &error);
    }
    apply_report(live, host, report, report->state);
}

void part_on_report(struct agent *agent, const struct agent_report *report)
{
    struct host *host = part_host(agent);

    if (!agent->part.holding || !text_equal(report->trace, agent->part.trace))
        return;
    agent->part.taken = true;
    if (host)
        update_host(agent->roster->live, host, report);
    if (trace_state_ended(report->state))
        release_part(agent);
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
