/* Joins the roster to the job's health: who is there, what their recorders send, and when to look. */
#include <sys/param.h>

#include "capture/targets/agents/roster.h"
#include "capture/targets/incidents.h"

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
    loop_set_timer(engine_loop(roster->engine), &roster->health_review, clock_now_ms() + SECOND_MS, review,
                   roster);
}

static void ask_arrays(void *context, const char *id)
{
    struct agent *agent = roster_find(((struct roster *)context)->target, id);

    if (agent && agent->offers & OFFER(QUESTION_ARRAYS))
        questions_ask_one(agent, QUESTION_ARRAYS);
}

static void pass_lines_on(void *context, const char *lines)
{
    const struct engine_config *config = engine_config(((struct roster *)context)->engine);

    if (config->record)
        config->record(config->recorder, lines);
}

static void tell_watcher(void *context)
{
    struct target *target = ((struct roster *)context)->target;
    const struct step_watcher *watcher = &target->targets->watcher;

    if (watcher->observe)
        watcher->observe(watcher->context, target);
}

void records_begin(struct roster *roster)
{
    const struct engine_config *config = engine_config(roster->engine);
    struct target *target = roster->target;

    target->health = job_health_new(&(struct job_owner){target->name, config->stall_after_ms,
                                                        config->record != NULL, incidents_archive_for(target),
                                                        ask_arrays, pass_lines_on, tell_watcher, roster},
                                    now_of(roster));
    review(roster);
}

void records_end(struct roster *roster)
{
    loop_clear_timer(engine_loop(roster->engine), &roster->health_review);
    job_health_free(TAKE(roster->target->health));
}

void records_depart(struct agent *agent, enum presence_seen presence)
{
    questions_drop(agent);
    job_on_absence(agent->roster->target->health, agent->id, presence, now_of(agent->roster));
}

struct speaker records_speaker(const struct agent *agent)
{
    return (struct speaker){agent->id, agent->host, agent->roster->run, agent->index};
}

json_t *records_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    const struct speaker speaker = records_speaker(agent);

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
    struct agent *agent = roster_find(targets_find(targets, poll->from.target), poll->from.agent);

    /* They can arrive after the agent's leave, and must not bring it back. */
    if (!agent || agent->presence == AGENT_LOST || agent->presence == AGENT_EXPECTED)
        return FAIL(error, ERROR_WRONG_STATE, "this agent is not connected; it must poll first");
    ticket->facts = records_on_poll(agent, poll);
    if (poll->leaving) {
        records_depart(agent, SEEN_LEFT);
        roster_dismiss(agent, "the job exited during the trace");
    }
    return 0;
}
