/* The agent's route. It runs on the engine's thread and sends nothing: it gives each agent a part in
 * the trace, which the agent's next poll turns into an order. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/analysis.h"
#include "capture/engine/capture.h"
#include "capture/targets/agents/agents.h"
#include "capture/targets/targets.h"

enum {
    ALIGN_US = 20000, /* how far ahead several hosts are told to start */
    ALIGN_EACH_US = 250,
    MOST_WARNINGS = 64,
};

struct capture *agent_capture(const struct agent *agent)
{
    struct capture *capture = agent->target->active;

    return agent->part.holding && capture && capture->phase == PHASE_DRIVING &&
                   text_equal(capture->trace->id, agent->part.trace)
               ? capture
               : NULL;
}

static void announce(const struct target *target)
{
    target->engine->config.announce(target->engine->config.listener, target->name);
}

/* The host's name as it can stand in a file's, with a suffix if another host has it. */
static char *unique_role(const json_t *roles, const char *host)
{
    AUTO_FREE char *file = host_file_name(host);
    const int length = (int)MIN(strlen(file) - strlen(XPLANE_SUFFIX), TEXT_NAME_SIZE - 16);
    char *role = text_format("%.*s", length, file);

    for (int suffix = 2; json_object_get(roles, role); suffix++) {
        free(role);
        role = text_format("%.*s-%d", length, file, suffix);
    }
    return role;
}

static void enlist(struct capture *capture)
{
    const struct target *target = capture->target;
    struct trace *trace = capture->trace;
    const int64_t limit = target->driver->pathways ? 0 : json_get_integer(trace->options, "max_num_hosts");
    const int64_t expected = limit ? MIN(limit, target->expected_hosts) : target->expected_hosts;
    json_t *roles = json_object();
    const struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        AUTO_FREE char *role = unique_role(roles, agent->host);

        if (limit && ((int64_t)json_object_size(roles) == limit || !agent_is_connected(agent)))
            continue;
        json_object_set_new(roles, role, json_string(agent->id));
        trace_set_host(trace, role, TRACE_QUEUED, NULL);
    }
    if ((int64_t)json_object_size(roles) < expected)
        warning_add(trace->warnings, "hosts_missing",
                    "only %zu of the job's %" PRId64 " hosts have an agent connected",
                    json_object_size(roles), target->expected_hosts);
    json_object_set_new(trace->notes, "agents", roles);
    json_object_set_new(trace->notes, "run", json_text(target->run));
}

static bool is_held(const struct target *target)
{
    const struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        if (agent->part.holding)
            return true;
    }
    return false;
}

static void conclude_if_free(struct target *target)
{
    if (is_held(target))
        return;
    target->draining_until_ms = 0;
    target_wake(target);
    if (target->active && target->active->phase == PHASE_DRIVING)
        capture_on_driven(target->active);
}

static void give_part(struct agent *agent, const struct capture *capture, const char *role, int64_t start_us)
{
    memset(&agent->part, 0, sizeof agent->part);
    TEXT_PRINT(agent->part.trace, "%s", capture->trace->id);
    TEXT_PRINT(agent->part.role, "%s", role);
    agent->part.order = capture->session.order;
    agent->part.start_us = start_us;
    agent->part.holding = true;
}

static void start(struct capture *capture)
{
    struct target *target = capture->target;
    json_t *roles = json_object_get(capture->trace->notes, "agents"), *id;
    const int64_t count = (int64_t)json_object_size(roles);
    const int64_t start_us = clock_now_us() + (count > 1 ? ALIGN_US + count * ALIGN_EACH_US : 0);
    struct agent *agent;
    struct error absent;
    const char *role;

    error_set(&absent, ERROR_TARGET_UNREACHABLE, "the host's agent is not connected");
    TAILQ_FOREACH(agent, &target->agents, link) {
        agent->part.holding = false; /* of a trace whose draining ran out */
    }
    json_object_foreach(roles, role, id) {
        agent = agent_find(target, json_string_value(id));
        if (agent && agent_is_connected(agent))
            give_part(agent, capture, role, start_us);
        else
            capture_on_host(capture, role, TRACE_FAILED, &absent);
    }
    announce(target);
    conclude_if_free(target);
}

void agents_resume(struct capture *capture, int64_t remaining_ms)
{
    struct target *target = capture->target;
    const struct trace *trace = capture->trace;
    const bool ours = trace->source != SOURCE_JOB;
    const char *role;
    json_t *id;

    free(target->run);
    target->run = text_copy(json_get_text(trace->notes, "run"));
    capture_follow(capture, ours || trace->state != TRACE_RUNNING ? remaining_ms : JOB_TRACE_MS);
    json_object_foreach(json_object_get(trace->notes, "agents"), role, id) {
        struct agent *agent = agent_remember(target, json_string_value(id), role);
        const json_t *host = json_find(trace->hosts, "name", role);

        if (!capture->first_error.code)
            error_from_json(&capture->first_error, json_object_get(host, "error"));
        if (trace_state_ended(trace_state_named(json_get_text(host, "state")))) {
            if (!ours)
                capture_on_driven(capture);
        } else if (ours) {
            give_part(agent, capture, role, 0);
            agent->part.taken = true; /* or it never will be */
        } else {
            TEXT_PRINT(agent->own_trace, "%s", trace->id);
        }
    }
    if (ours) {
        target->active = capture;
        conclude_if_free(target);
    }
}

static void pass_order(struct capture *capture)
{
    struct target *target = capture->target;
    struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        if (agent_capture(agent) == capture)
            agent->part.order = capture->session.order;
        if (text_equal(agent->own_trace, capture->trace->id))
            agent->own_trace[0] = '\0';
    }
    announce(target);
    if (capture->session.order < ORDER_CANCEL)
        return;
    /* The trace ends now, and the target drains until every agent has let go, or that seems hopeless. */
    if (is_held(target))
        target->draining_until_ms =
            clock_now_ms() + MAX(target->engine->config.collect_timeout_ms, AGENT_RECONNECT_MS);
    capture_on_driven(capture);
}

static void release_part(struct agent *agent)
{
    agent->part.holding = false;
    conclude_if_free(agent->target);
}

void agent_drop_part(struct agent *agent, const struct error *error)
{
    struct capture *capture = agent_capture(agent);

    if (capture)
        capture_on_host(capture, agent->part.role, TRACE_FAILED, error);
    if (agent->part.holding)
        release_part(agent);
}

void agent_check_part(struct agent *agent, const struct agent_poll *poll)
{
    struct error error;

    if (text_equal(poll->trace, agent->part.trace)) {
        agent->part.taken = true;
    } else if (agent->part.holding && agent->part.start_us == 0) {
        error_set(&error, ERROR_INTERRUPTED, "pathprof stopped before the start had reached the job");
        agent_drop_part(agent, &error);
    }
}

void agent_apply_report(struct capture *capture, const char *role, const struct agent_report *report)
{
    struct trace *trace = capture->trace;
    size_t index;
    json_t *warning;

    json_array_foreach(report->warnings, index, warning) {
        if (text_is_name(json_get_text(warning, "code")) && json_array_size(trace->warnings) < MOST_WARNINGS)
            capture_on_warning(capture, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    if (report->own_file)
        json_object_set_new(trace->notes, "own_file", json_string(report->own_file));
    capture_on_host(capture, role, report->state, &report->error);
}

void agent_report_part(struct agent *agent, const struct agent_report *report)
{
    struct capture *capture = agent_capture(agent);
    AUTO_FREE char *file = host_file_name(agent->part.role);
    struct error error;

    if (!agent->part.holding || !text_equal(report->trace, agent->part.trace))
        return;
    agent->part.taken = true;
    if (capture && report->state == TRACE_SUCCEEDED && capture->trace->owns_files &&
        !json_find(capture->trace->files, "name", file)) {
        error_set(&error, ERROR_NO_FILES, "the agent reported success, but uploaded no file");
        capture_on_host(capture, agent->part.role, TRACE_FAILED, &error);
    }
    if (capture)
        agent_apply_report(capture, agent->part.role, report);
    if (trace_state_ended(report->state))
        release_part(agent);
}

#define AGENT_CARRIES (CARRIES_TRACING | CARRIES_SWITCHES | CARRIES_HOST_LIMIT | CARRIES_STEPS)

const struct driver jax_agent_driver = {
    .kind = "agent",
    .route = "the agent of a plain JAX job",
    .carries = AGENT_CARRIES,
    .enlist = enlist,
    .start = start,
    .pass_order = pass_order,
};

const struct driver pathways_agent_driver = {
    .kind = "agent",
    .route = "the agent of a Pathways job",
    .carries = AGENT_CARRIES | CARRIES_RAW_REQUEST,
    .pathways = true,
    .enlist = enlist,
    .start = start,
    .pass_order = pass_order,
};
