/* Joins the roster to the job's health: who is there, what their recorders send, and when to look. */
#include <sys/param.h>

#include "capture/targets/agents/roster.h"
#include "capture/targets/chronicle.h"

enum {
    WATCHFUL_HOLD_MS = 1000, /* while a rule waits for slow steps, or the job's pace is in doubt */
    ONE_RUN_HOLD_MS = 200,   /* what a job that is killed has not told is lost */
};

static int64_t now_of(const struct roster *roster)
{
    return targets_now_ms(roster->target->targets);
}

static bool is_ending_trace(const struct roster *roster)
{
    const char *id = schedule_active_trace(roster->target->schedule);
    struct live_trace *live = id ? live_find(roster->engine, id) : NULL;

    return live && live_record(live)->state == TRACE_COLLECTING;
}

static void review(void *context)
{
    struct roster *roster = context;

    job_review(roster->target->health, is_ending_trace(roster), now_of(roster));
    chronicle_review(roster->target);
    engine_set_timer(roster->engine, &roster->health_review, SECOND_MS, review, roster);
}

static void ask_arrays(void *context, const char *id)
{
    struct agent *agent = roster_find(context, id);

    if (agent && agent->offers & OFFER(QUESTION_ARRAYS))
        questions_ask_one(agent, QUESTION_ARRAYS);
}

void records_begin(struct roster *roster)
{
    chronicle_open(roster->target, ask_arrays);
    review(roster);
}

void records_end(struct roster *roster)
{
    engine_clear_timer(roster->engine, &roster->health_review);
    chronicle_close(roster->target);
}

void records_depart(struct agent *agent, enum presence_seen presence)
{
    questions_drop(agent);
    job_on_absence(agent->roster->target->health, agent->id, presence, now_of(agent->roster));
}

struct speaker records_speaker(const struct agent *agent)
{
    return (struct speaker){agent->id, agent->host, true, agent->index};
}

json_t *records_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    const struct speaker speaker = {agent->id, agent->host, true, agent->index, poll->from.job_name};

    return job_hear(agent->roster->target->health, &speaker, &poll->facts, now_of(agent->roster));
}

int64_t records_hold_ms(const struct roster *roster, const struct agent_poll *poll, int64_t usual_ms)
{
    if (poll->facts.more)
        return 0;
    if (engine_config(roster->engine)->record)
        return ONE_RUN_HOLD_MS;
    return poll->facts.text && job_is_watched(roster->target->health, now_of(roster))
               ? MIN(usual_ms, WATCHFUL_HOLD_MS)
               : usual_ms;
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
    if (roster_hear(targets, &poll->from, &agent, error) < 0)
        return -1;
    ticket->facts = records_on_poll(agent, poll);
    if (poll->leaving) {
        records_depart(agent, SEEN_LEFT);
        roster_dismiss(agent, "the job exited during the trace");
    }
    return 0;
}
