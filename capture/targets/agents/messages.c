/* Takes each of an agent's messages to the part of this folder that it concerns. */
#include "capture/targets/agents/roster.h"

enum {
    HOLD_MS = 3000,
    LARGE_JOB_HOLD_MS = 5500, /* a poll with facts costs several times as much as one without */
    LARGE_JOB_HOSTS = 1024,
};

/* An order ends the polls of all hosts at the same moment. Each host is held for a slightly different time,
 * or they would poll in step for ever after. */
static int64_t usual_hold_ms(const struct agent *agent, const struct agent_poll *poll)
{
    const int64_t longest_ms =
        poll->facts.text && agent->count > LARGE_JOB_HOSTS ? LARGE_JOB_HOLD_MS : HOLD_MS;

    return agent->index > 0 ? longest_ms - agent->index * 37 % (HOLD_MS / 3) : HOLD_MS;
}

/* Returns what to tell the agent of its facts, or NULL. */
static json_t *take_facts(struct agent *agent, const struct agent_poll *poll)
{
    const struct speaker speaker = {agent->id, agent->host, true, agent->index, poll->from.job_name};

    return job_hear(agent->roster->target->health, &speaker, &poll->facts,
                    targets_now_ms(agent->roster->target->targets));
}

int agents_on_poll(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                   struct error *error)
{
    const struct step_watcher *watcher = &targets->watcher;
    struct agent *agent = NULL;

    if (admit_agent(targets, &poll->from, &agent, error) < 0)
        return -1;
    agent->offers = poll->leaving ? agent->offers : poll->offers;
    if (poll->leaving) {
        json_decref(poll->facts.text ? take_facts(agent, poll) : NULL);
        agent_leave(agent);
        return 0;
    }

    struct target *target = agent->roster->target;
    const bool watched =
        agent == agent->roster->speaker && watcher->watches && watcher->watches(watcher->context, target);

    ticket->facts = take_facts(agent, poll);
    part_on_poll(agent, poll);
    questions_on_poll(agent, poll);
    ticket->serial = ++agent->polls;
    ticket->hold_ms =
        roster_hold_ms(agent->roster, poll, watched ? WATCHFUL_HOLD_MS : usual_hold_ms(agent, poll));
    return 0;
}

int agents_on_start(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                    struct error *error)
{
    struct roster *roster = NULL;

    return roster_for(targets, &poll->from, &roster, error) < 0 ? -1
                                                                : lobby_on_poll(roster, poll, ticket, error);
}

int agents_on_facts(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                    struct error *error)
{
    const struct target *target = targets_find(targets, poll->from.target);
    const struct recorded_host *host =
        target && target->health ? recording_find(job_recording(target->health), poll->from.agent) : NULL;
    struct agent *agent = NULL;

    /* They can arrive after the agent's leave, and must not bring it back. */
    if (host && host->presence == SEEN_LEFT)
        return FAIL(error, ERROR_WRONG_STATE, "this agent has left");
    if (admit_agent(targets, &poll->from, &agent, error) < 0)
        return -1;
    ticket->facts = take_facts(agent, poll);
    if (poll->leaving)
        agent_leave(agent);
    return 0;
}

void agents_on_hang_up(struct targets *targets, const char *target, const char *id, uint64_t serial)
{
    struct agent *agent = roster_find(targets_find(targets, target), id);

    if (!lobby_on_hang_up(targets_find(targets, target), id, serial) && agent && agent->polls == serial &&
        agent->presence != AGENT_LOST)
        agent_hang_up(agent);
}

json_t *agents_next_order(struct targets *targets, const struct agent_poll *poll, int64_t *start_us)
{
    const struct agent *agent = roster_find_sender(targets, &poll->from);

    return agent ? part_next_order(agent, poll, start_us) : NULL;
}

int agents_on_report(struct targets *targets, const struct agent_report *report, struct error *error)
{
    struct agent *agent = NULL;

    if (admit_agent(targets, &report->from, &agent, error) < 0)
        return -1;
    if (report->job)
        return own_on_report(agent, report, error);
    part_on_report(agent, report);
    return 0;
}

struct uploader {
    struct agent *agent;
    struct live_trace *live;
    struct host *host;
};

/* An upload does not name its target, so that is found by way of the trace. */
static int find_uploader(struct targets *targets, const struct upload *upload, struct uploader *out,
                         struct error *error)
{
    *out = (struct uploader){.live = live_find(targets->engine, upload->trace)};
    if (out->live && live_record(out->live)->source != SOURCE_JOB) {
        out->agent = roster_find(targets_find(targets, live_record(out->live)->target), upload->agent);
        out->host = out->agent && out->agent->roster->live == out->live ? part_host(out->agent) : NULL;
    } else {
        out->agent = own_find(targets, upload->trace, &out->live, &out->host);
    }
    if (!out->host || !text_equal(out->agent->id, upload->agent) || !trace_own_folder(live_record(out->live)))
        return FAIL(error, ERROR_WRONG_STATE, "trace %.80s does not expect a file from this agent",
                    upload->trace);
    return 0;
}

int agents_on_upload(struct targets *targets, struct upload *upload, struct error *error)
{
    struct uploader from;

    if (find_uploader(targets, upload, &from, error) < 0)
        return -1;

    const struct trace *trace = live_record(from.live);

    live_on_incoming(from.live, upload->bytes - from.agent->incoming_bytes);
    from.agent->incoming_bytes = upload->bytes;
    TEXT_PRINT(upload->id, "%s", trace->id);
    upload->folder = text_copy(trace_own_folder(trace));
    upload->name = host_file_name(from.host->name);
    upload->make_folder = !trace->owns_files;
    return 0;
}

int agents_on_uploaded(struct targets *targets, const struct upload *upload, struct error *error)
{
    struct uploader from;

    if (find_uploader(targets, upload, &from, error) < 0) {
        retention_discard_late_file(targets->engine, upload->id, upload->folder, upload->name);
        return -1;
    }
    live_on_incoming(from.live, upload->bytes - from.agent->incoming_bytes);
    from.agent->incoming_bytes = 0;
    live_on_file(from.live, upload->name, upload->bytes);
    return 0;
}
