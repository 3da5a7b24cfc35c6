/* Joins the roster to the job's health: who is there, what their recorders send, and when to look. */
#include "capture/targets/agents/roster.h"
#include "capture/targets/incidents.h"

static enum job_tracing how_traced(const struct roster *roster)
{
    const struct schedule *schedule = roster->target->schedule;
    const char *id = schedule_active_trace(schedule);
    struct live_trace *live = id ? live_find(roster->engine, id) : NULL;

    if (!live)
        return JOB_UNTRACED;
    return live_record(live)->state == TRACE_COLLECTING ? JOB_ENDING_TRACE : JOB_TRACED;
}

static void review(void *context)
{
    struct roster *roster = context;

    job_review(roster->target->health, how_traced(roster));
    job_save(roster->target->health);
    loop_set_timer(engine_loop(roster->engine), &roster->health_review, clock_now_ms() + SECOND_MS, review,
                   roster);
}

/* A new incident is on disk before anyone can be told of it. Changes to one wait for the review, so that
 * thousands of hosts with the same news cost one write. */
static void save_new_incidents(const struct roster *roster)
{
    job_save_new(roster->target->health);
}

static void ask_stacks(void *context)
{
    questions_ask_all(context);
}

static void ask_arrays(void *context, const char *id)
{
    struct agent *agent = roster_find(((struct roster *)context)->target, id);

    if (agent && agent->offers & OFFER(QUESTION_ARRAYS))
        questions_ask_one(agent, QUESTION_ARRAYS);
}

void records_begin(struct roster *roster)
{
    struct target *target = roster->target;

    target->health =
        job_health_new(&(struct job_owner){target->name, engine_config(roster->engine)->stall_after_ms,
                                           incidents_archive_for(target), ask_stacks, ask_arrays, roster});
    review(roster);
}

void records_end(struct roster *roster)
{
    loop_clear_timer(engine_loop(roster->engine), &roster->health_review);
    job_health_free(TAKE(roster->target->health));
}

void records_join(struct agent *agent)
{
    const struct roster *roster = agent->roster;

    if (!agent->health)
        agent->health = job_join(roster->target->health,
                                 &(struct newcomer){agent->id, roster->run, agent->host, agent->index,
                                                    schedule_driver(roster->target->schedule)->pathways});
}

void records_depart(struct agent *agent, enum departure departure)
{
    questions_drop(agent);
    if (!agent->health)
        return;
    host_depart(TAKE(agent->health), departure);
    save_new_incidents(agent->roster);
}

void records_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    agent->offers = poll->offers;
    host_on_poll(agent->health, poll->recorder, agent->index);
    if (poll->record)
        host_on_record(agent->health, poll->record);
    save_new_incidents(agent->roster);
}

int agents_on_record(struct targets *targets, const struct agent_identity *from, const struct record *record,
                     struct error *error)
{
    struct agent *agent = roster_find(targets_find(targets, from->target), from->agent);

    /* A last record can arrive after the agent's leave, and must not bring it back. */
    if (!agent || !agent->health)
        return FAIL(error, ERROR_WRONG_STATE, "this agent is not connected; it must poll first");
    host_on_record(agent->health, record);
    save_new_incidents(agent->roster);
    return 0;
}
