/* Traces that the job takes by itself. Each of its hosts makes up an id and reports alone, so those of one
 * run that trace the same moment into one log_dir are gathered here into one trace. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "capture/targets/agents/roster.h"
#include "core/model/location.h"
#include "storage/database/data_dir.h"

enum {
    GATHERING_MS = 5000,  /* from a trace's first report, for those of the job's other hosts to arrive */
    CLOCK_SKEW_MS = 1000, /* between two hosts of a job */
};

struct own_host {
    struct own_trace *trace;
    struct host *host;
    struct agent *agent; /* NULL once the host has ended */
    UT_hash_handle hh;   /* by alias, among those of all targets */
    UT_hash_handle by_agent;
};

struct own_trace {
    struct roster *roster;
    struct live_trace *live;
    struct own_host *hosts;         /* by the id of their agents */
    int64_t started_ms, stopped_ms; /* the earliest and the latest, by the hosts' clocks */
    struct timer gathering;
    TAILQ_ENTRY(own_trace) link;
};

/* The record. The job has used its location and options already, so ones that we would refuse are kept. */

#define MOST_BYTES (INT64_C(1) << 48) /* so that no sum of sizes can overflow */

/* The report's log_dir in clean form, to free(). */
static char *clean_log_dir(const struct job_trace *job)
{
    struct error ignored;
    char *log_dir;

    return location_clean(job->log_dir, &log_dir, &ignored) < 0 ? text_copy(job->log_dir) : log_dir;
}

static json_t *known_options(const json_t *options)
{
    json_auto_t *known = json_pack("{si}", "duration_ms", 0);
    struct error ignored;

    FOREACH_MEMBER(name, value, options) {
        json_auto_t *one = json_pack("{sO}", name, value), *clean = NULL;

        if (options_clean(one, &clean, &ignored) == 0)
            json_object_update(known, clean);
    }
    return options_effective(known);
}

/* A running trace without hosts, under the id that the agent made up. */
static struct trace *record_new(const struct agent_report *report)
{
    const struct job_trace *job = report->job;
    struct trace *trace = trace_new(SOURCE_JOB, report->from.target);
    AUTO_FREE char *log_dir = clean_log_dir(job);
    struct error problem;

    TEXT_PRINT(trace->id, "%s", report->trace);
    trace->request = json_object();
    trace->options = known_options(job->options);
    json_object_update_new(trace->options, json_pack("{so sn}", "log_dir", json_text(log_dir), "session_id"));
    trace->profile_request = json_deep_copy(job->profile_request);
    if (labels_clean(job->labels, &problem) < 0)
        warning_add(trace->warnings, "option_ignored", "%s", problem.message);
    else
        trace->labels = json_deep_copy(job->labels);
    if (!trace->labels)
        trace->labels = json_object();
    if (job->started_ms && job->started_ms < trace->created_ms)
        trace->created_ms = job->started_ms;
    trace_move(trace, ON_START);
    trace->started_ms = trace->created_ms;
    trace->location = location_of_session(log_dir, NULL);
    trace->folder_unknown = trace->by_agents = true;
    trace->pathways = identity_is_on_pathways(&report->from);
    trace->run = text_copy(report->from.run);
    return trace;
}

/* Notes which folder the host chose. The first to be known becomes the trace's.
 * Only a name that cannot lead elsewhere becomes part of a location. */
static void note_folder(struct live_trace *live, struct host *host, const struct job_trace *job)
{
    struct trace *trace = live_record(live);

    if (!job->session_id || !text_is_name(job->session_id))
        return;
    text_replace(&host->folder, job->session_id);
    if (*json_get_text(trace->options, "session_id"))
        return;
    json_object_set_new(trace->options, "session_id", json_string(job->session_id));
    free(trace->location);
    trace->location = location_of_session(json_get_text(trace->options, "log_dir"), job->session_id);
    trace->folder_unknown = false;
    live_touch(live);
}

static const struct file *copy_of(const struct trace *trace, const struct host *host)
{
    AUTO_FREE char *name = host_file_name(host->name);
    const struct file *file = file_list_find(&trace->files, name);

    return file && file->copied ? file : NULL;
}

/* JAX names a file after the machine, unless it is told otherwise. */
static char *expected_file(const struct trace *trace, const struct host *host, const char *own_file)
{
    const char *given =
        json_get_text(json_object_get(trace->options, "advanced_configuration"), "override_hostname");

    if (*given && hosts_count(&trace->hosts) == 1)
        return text_format("%s" XPLANE_SUFFIX, given);
    return own_file ? text_copy(own_file) : host_file_name(host->name);
}

/* Notes the files that the host says it wrote, or the copy that it has delivered in place of its trace. */
static void note_files(struct live_trace *live, struct host *host, const struct agent_report *report)
{
    struct trace *trace = live_record(live);
    const struct file *copy = copy_of(trace, host);
    const bool elsewhere =
        host->folder && !text_equal(host->folder, json_get_text(trace->options, "session_id"));

    free(host->file);
    host->file = copy ? text_copy(copy->name) : expected_file(trace, host, report->own_file);
    FOREACH_ITEM(listed, report->job->files) {
        const char *name = json_get_text(listed, "name");
        const int64_t bytes = json_get_integer(listed, "bytes");
        const bool is_trace = text_ends(name, XPLANE_SUFFIX);

        if (!*name || strchr(name, '/') || bytes < 0 || bytes >= MOST_BYTES || (is_trace && copy))
            continue;
        if (is_trace && !report->own_file)
            text_replace(&host->file, name);
        if (file_list_find(&trace->files, name))
            continue;

        struct file *file = file_list_put(&trace->files, name, bytes);

        file->folder = elsewhere ? text_copy(host->folder) : NULL;
        live_touch_file(live, file);
    }
}

/* Whether the host's file is out of our reach and has not been delivered. It then has a place made for it. */
static bool wants_copy(struct live_trace *live, const struct host *host, const struct engine_config *config)
{
    struct trace *trace = live_record(live);

    if (!config->data_dir || location_in_bucket(trace->location) ||
        allow_list_prefix_of(config->allow_list, trace->location) || copy_of(trace, host))
        return false;
    if (!trace->copy_folder) {
        AUTO_FREE char *traces = text_format("%s/" TRACES_FOLDER, config->data_dir);

        trace->copy_folder = location_of_session(traces, trace->id);
        live_touch(live);
    }
    return true;
}

/* Gathering the hosts. */

static void own_host_free(struct own_host *member)
{
    struct own_trace *own = member->trace;

    if (member->agent)
        member->agent->own = NULL;
    HASH_DELETE(by_agent, own->hosts, member);
    HASH_DEL(own->roster->target->targets->own_hosts, member);
    free(member);
}

static void own_trace_free(struct own_trace *own)
{
    while (own->hosts)
        own_host_free(own->hosts);
    engine_clear_timer(own->roster->engine, &own->gathering);
    TAILQ_REMOVE(&own->roster->own_traces, own, link);
    free(own);
}

void own_traces_free(struct roster *roster)
{
    while (!TAILQ_EMPTY(&roster->own_traces))
        own_trace_free(TAILQ_FIRST(&roster->own_traces));
}

static void conclude(struct own_trace *own)
{
    struct live_trace *live = own->live;
    struct trace *trace = live_record(live);

    if (own->stopped_ms >= trace->started_ms && own->stopped_ms < trace->stopped_ms)
        trace->stopped_ms = own->stopped_ms;
    schedule_wake(own->roster->target->schedule);
    own_trace_free(own);
    live_on_released(live);
}

static void conclude_if_whole(void *context)
{
    struct own_trace *own = context;
    const struct hosts *hosts = &live_record(own->live)->hosts;
    const int64_t possible = MAX(own->roster->count, (int64_t)own->roster->connected);

    if (hosts_count_unended(hosts) == 0 &&
        (!own->gathering.position || (int64_t)hosts_count(hosts) >= possible))
        conclude(own);
}

static struct own_trace *own_trace_new(struct roster *roster, struct live_trace *live, int64_t started_ms)
{
    struct own_trace *own = NEW(struct own_trace);

    *own = (struct own_trace){roster, live, .started_ms = started_ms};
    TAILQ_INSERT_TAIL(&roster->own_traces, own, link);
    engine_set_timer(roster->engine, &own->gathering, GATHERING_MS, conclude_if_whole, own);
    return own;
}

static struct own_host *add_host(struct own_trace *own, struct host *host, struct agent *agent)
{
    struct own_host *member = NEW(struct own_host);

    *member = (struct own_host){own, host, agent};
    HASH_ADD_KEYPTR(hh, own->roster->target->targets->own_hosts, host->alias, strlen(host->alias), member);
    HASH_ADD_KEYPTR(by_agent, own->hosts, host->agent, strlen(host->agent), member);
    if (agent) {
        agent->own = member;
        agent->incoming_bytes = 0;
    }
    return member;
}

static void end_host(struct own_host *member)
{
    member->agent->own = NULL;
    member->agent = NULL;
    schedule_wake(member->trace->roster->target->schedule);
    conclude_if_whole(member->trace);
}

void own_drop(struct agent *agent, const struct error *error)
{
    if (!agent->own)
        return;
    live_on_host(agent->own->trace->live, agent->own->host, TRACE_FAILED, error);
    end_host(agent->own);
}

static bool could_join(const struct own_trace *own, const struct agent_report *report, int64_t started_ms)
{
    const struct trace *trace = live_record(own->live);
    const struct job_trace *job = report->job;
    AUTO_FREE char *log_dir = clean_log_dir(job);
    const bool still_tracing = trace->hosts.in_state[TRACE_RUNNING] > 0;
    struct own_host *member;

    HASH_FIND(by_agent, own->hosts, report->from.agent, strlen(report->from.agent), member);
    return !member && text_equal(trace->run, report->from.run) &&
           text_equal(json_get_text(trace->options, "log_dir"), log_dir) &&
           (still_tracing || started_ms <= own->stopped_ms + CLOCK_SKEW_MS) &&
           (!job->stopped_ms || job->stopped_ms >= own->started_ms - CLOCK_SKEW_MS);
}

/* Of a job that traces again and again, it is the trace that began closest to this host's. */
static struct own_trace *find_same_moment(const struct roster *roster, const struct agent_report *report,
                                          int64_t started_ms)
{
    struct own_trace *own, *closest = NULL;

    TAILQ_FOREACH(own, &roster->own_traces, link) {
        if (could_join(own, report, started_ms) &&
            (!closest || llabs(own->started_ms - started_ms) < llabs(closest->started_ms - started_ms)))
            closest = own;
    }
    return closest;
}

static struct own_host *join(struct agent *agent, const struct agent_report *report)
{
    struct roster *roster = agent->roster;
    const int64_t started_ms = report->job->started_ms ? report->job->started_ms : clock_wall_ms();
    struct error lost;

    error_set(&lost, ERROR_TARGET_ERROR, "the job began another trace without reporting the end of this one");
    own_drop(agent, &lost);

    struct own_trace *own = find_same_moment(roster, report, started_ms);

    if (!own)
        own = own_trace_new(roster, live_follow(roster->target->schedule, record_new(report)), started_ms);
    own->started_ms = MIN(own->started_ms, started_ms);

    struct host *host = hosts_add_unique(&live_record(own->live)->hosts, agent->host);

    host->agent = text_copy(agent->id);
    host->index = agent->index;
    host->alias = text_copy(report->trace);
    return add_host(own, host, agent);
}

static struct own_host *find_by_alias(const struct targets *targets, const char *alias)
{
    struct own_host *member;

    HASH_FIND_STR(targets->own_hosts, alias, member);
    return member;
}

/* Returns whether the host is to deliver its file before it counts as done. */
static bool update_host(struct own_host *member, const struct agent_report *report)
{
    struct own_trace *own = member->trace;
    const struct job_trace *job = report->job;

    note_folder(own->live, member->host, job);

    const bool deliver = report->state == TRACE_SUCCEEDED && job->can_deliver &&
                         wants_copy(own->live, member->host, engine_config(own->roster->engine));

    if (report->state != TRACE_RUNNING)
        own->stopped_ms = MAX(own->stopped_ms, job->stopped_ms ? job->stopped_ms : clock_wall_ms());
    if (report->state == TRACE_SUCCEEDED && !deliver)
        note_files(own->live, member->host, report);
    part_apply_report(own->live, member->host, report, deliver ? TRACE_COLLECTING : report->state);
    if (trace_state_ended(member->host->state))
        end_host(member);
    return deliver;
}

int own_on_report(struct agent *agent, const struct agent_report *report, struct error *error)
{
    struct engine *engine = agent->roster->engine;
    struct own_host *member = find_by_alias(agent->roster->target->targets, report->trace);

    if (member)
        return member->agent == agent && update_host(member, report);

    const int known =
        live_find(engine, report->trace) ? 1 : store_trace_exists(engine_store(engine), report->trace, error);

    if (known != 0)
        return known < 0 ? -1 : 0; /* a repeat, after the end */
    return update_host(join(agent, report), report);
}

struct agent *own_find(const struct targets *targets, const char *alias, struct live_trace **live,
                       struct host **host)
{
    const struct own_host *member = find_by_alias(targets, alias);

    if (!member || !member->agent)
        return NULL;
    *live = member->trace->live;
    *host = member->host;
    return member->agent;
}

const char *own_trace_running(const struct roster *roster)
{
    const struct own_trace *own;

    TAILQ_FOREACH(own, &roster->own_traces, link) {
        if (hosts_count_unended(&live_record(own->live)->hosts) > 0)
            return live_record(own->live)->id;
    }
    return NULL;
}

void own_resume(struct roster *roster, struct live_trace *live)
{
    const struct trace *trace = live_record(live);
    struct own_trace *own = own_trace_new(roster, live, trace->started_ms);

    own->stopped_ms = trace->stopped_ms;
    FOREACH_HOST(host, &trace->hosts) {
        if (host->agent && host->alias)
            add_host(own, host,
                     trace_state_ended(host->state) ? NULL : roster_find(roster->target, host->agent));
    }
}

void own_abandon(struct roster *roster, struct live_trace *live)
{
    struct own_trace *own = TAILQ_FIRST(&roster->own_traces);

    while (own->live != live)
        own = TAILQ_NEXT(own, link);
    conclude(own);
}
