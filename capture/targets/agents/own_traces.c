/* Traces that the job takes by itself. Each of its hosts makes up an id and reports alone, so those of one
 * run that trace the same moment into one log_dir are gathered here into one trace. */
#include <stdlib.h>
#include <sys/param.h>

#include "capture/targets/agents/roster.h"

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
    AUTO_FREE char *log_dir = job_record_log_dir(job);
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
        own =
            own_trace_new(roster, live_follow(roster->target->schedule, job_record_new(report)), started_ms);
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

    job_record_note_folder(own->live, member->host, job);

    const bool deliver = report->state == TRACE_SUCCEEDED && job->can_deliver &&
                         job_record_wants_copy(own->live, member->host, engine_config(own->roster->engine));

    if (report->state != TRACE_RUNNING)
        own->stopped_ms = MAX(own->stopped_ms, job->stopped_ms ? job->stopped_ms : clock_wall_ms());
    if (report->state == TRACE_SUCCEEDED && !deliver)
        job_record_note_files(own->live, member->host, report);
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
