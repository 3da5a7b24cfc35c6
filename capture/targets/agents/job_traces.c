/* Traces that the job takes by itself. We only keep their record: one for each host that traces. */
#include <stdlib.h>
#include <string.h>

#include "capture/engine/capture.h"
#include "capture/targets/agents/agents.h"
#include "capture/targets/targets.h"
#include "core/model/location.h"

const char *agents_own_trace(const struct target *target)
{
    const struct agent *agent;

    TAILQ_FOREACH(agent, &target->agents, link) {
        if (agent->own_trace[0])
            return agent->own_trace;
    }
    return NULL;
}

static const char *role_in(const struct capture *capture)
{
    return json_get_text(json_array_get(capture->trace->hosts, 0), "name");
}

static void finish(struct agent *agent, struct capture *capture)
{
    agent->own_trace[0] = '\0';
    target_wake(agent->target);
    if (capture && capture->phase == PHASE_DRIVING)
        capture_on_driven(capture);
}

void agent_drop_own_trace(struct agent *agent, const struct error *error)
{
    struct capture *capture = capture_find(agent->target->engine, agent->own_trace);

    if (capture)
        capture_on_host(capture, role_in(capture), TRACE_FAILED, error);
    finish(agent, capture);
}

/* The job has used its location already, so one that we would refuse is still recorded. Only a name
 * that cannot lead elsewhere becomes part of it. */
static void describe(struct trace *trace, const struct job_trace *job)
{
    const char *session_id = job->session_id && text_is_name(job->session_id) ? job->session_id : NULL;
    AUTO_FREE char *log_dir = NULL;
    struct error ignored;
    size_t index;
    json_t *file;

    if (location_clean(job->log_dir, &log_dir, &ignored) < 0)
        log_dir = text_copy(job->log_dir);
    free(trace->location);
    trace->location = location_of_session(log_dir, session_id);
    json_object_set_new(trace->options, "log_dir", json_text(log_dir));
    json_object_set_new(trace->options, "session_id", json_text(session_id));
    json_array_foreach(job->files, index, file) {
        const char *name = json_get_text(file, "name");
        const int64_t bytes = json_get_integer(file, "bytes");

        if (*name && !strchr(name, '/') && bytes >= 0 && bytes < INT64_C(1) << 48)
            files_record(trace->files, name, bytes);
    }
}

/* Options that the table would refuse are left out, rather than lose the record. */
static json_t *known_options(const json_t *options)
{
    json_auto_t *known = json_pack("{si}", "duration_ms", 0);
    struct error ignored;
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)options, name, value) {
        json_auto_t *one = json_pack("{sO}", name, value), *clean = NULL;

        if (options_clean(one, &clean, &ignored) == 0)
            json_object_update(known, clean);
    }
    return options_effective(known);
}

static struct trace *make_trace(const struct agent *agent, const struct agent_report *report)
{
    const struct job_trace *job = report->job;
    struct trace *trace = trace_new(SOURCE_JOB, agent->target->name);
    struct error problem;

    TEXT_PRINT(trace->id, "%s", report->trace);
    trace->request = json_object();
    trace->options = known_options(job->options);
    trace->profile_request = json_deep_copy(job->profile_request);
    if (labels_check(job->labels, &problem) < 0)
        warning_add(trace->warnings, "option_ignored", "%s", problem.message);
    else
        trace->labels = json_deep_copy(job->labels);
    if (!trace->labels)
        trace->labels = json_object();
    if (job->started_ms && job->started_ms < trace->created_ms)
        trace->created_ms = job->started_ms;
    trace_move(trace, ON_START);
    trace->started_ms = trace->created_ms;
    trace_set_host(trace, agent->host, TRACE_RUNNING, NULL);
    json_object_update_new(trace->notes, json_pack("{ss ss s{ss}}", "backend", report->from.backend, "run",
                                                   report->from.run, "agents", agent->host, agent->id));
    describe(trace, job);
    return trace;
}

static int begin(struct agent *agent, const struct agent_report *report, struct error *error)
{
    struct store *store = agent->target->engine->store;
    AUTO_TRACE struct trace *trace = NULL;
    struct error lost;

    if (store_trace_get(store, report->trace, &trace, error) == 0)
        return 0; /* a repeat, after the end */
    if (error->code != ERROR_NOT_FOUND)
        return -1;
    trace = make_trace(agent, report);
    if (store_trace_insert(store, trace, NULL, error) < 0)
        return -1;
    error_set(&lost, ERROR_TARGET_ERROR, "the job began another trace without reporting the end of this one");
    agent_drop_own_trace(agent, &lost);
    TEXT_PRINT(agent->own_trace, "%s", trace->id);
    capture_follow(capture_adopt(agent->target, TAKE(trace)), JOB_TRACE_MS);
    return 0;
}

int agent_report_own_trace(struct agent *agent, const struct agent_report *report, struct error *error)
{
    struct engine *engine = agent->target->engine;

    if (!capture_find(engine, report->trace) && begin(agent, report, error) < 0)
        return -1;

    struct capture *capture = capture_find(engine, report->trace);

    /* A failed commit forgets a new trace, so no work may begin on it yet. */
    if (capture && !capture->durable)
        return 1;
    if (!capture || capture->phase != PHASE_DRIVING || !text_equal(agent->own_trace, report->trace))
        return 0;

    struct trace *trace = capture->trace;

    describe(trace, report->job);
    capture_follow(capture, report->state == TRACE_RUNNING ? JOB_TRACE_MS : 0);
    agent_apply_report(capture, role_in(capture), report);
    if (report->job->stopped_ms >= trace->started_ms && report->job->stopped_ms < trace->stopped_ms)
        trace->stopped_ms = report->job->stopped_ms;
    if (trace_state_ended(report->state))
        finish(agent, capture);
    return 0;
}
