/* Whether a job has stopped making steps. That takes evidence: a record that says so, or the silence of every
 * host. The incident opens once the hosts' stacks have come, so it never lacks them. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "health/state.h"

enum {
    USUAL_STEPS = 10,
    OVERDUE_MS = 5000,
    STUCK_MS = 2000,
    SILENCE_MS = 10000, /* more than three polls */
    ASK_AGAIN_MS = 60000,
    DISPATCH_MS = 20, /* a step that takes less may only have been dispatched */
};

static void note_progress(struct job_health *job, int64_t at_ms, const char *doing)
{
    if (at_ms <= job->stall.progress_ms)
        return;
    job->stall.progress_ms = at_ms;
    job->stall.progress = doing;
}

void stall_on_record(struct host_health *host, const struct record *record)
{
    struct job_health *job = host->job;
    const int64_t now_ms = clock_now_ms();

    job->stall.heard_ms = now_ms;
    if (record->stall_after_ms >= 0)
        job->stall.after_ms = record->stall_after_ms;
    if (record->compiled_ago_ms >= 0)
        note_progress(job, now_ms - record->compiled_ago_ms, "compiling");
    if (record->program_ago_ms >= 0)
        note_progress(job, now_ms - record->program_ago_ms, "running other programs, as in an evaluation");
    /* The end of a trace holds the GIL, and the record can be the first thing to happen after it. */
    if (record->traced && record->time.blind_ms > record->time.ms / 2)
        note_progress(job, now_ms, "ending a trace");
    if (host == job->first && host->now && place_awaits_devices(host->now))
        job->stall.waited_ms = MAX(job->stall.waited_ms, record->step.ago_ms);
}

/* The stacks of one host will do, and those of a host that does not wait say more. */
void stall_on_overdue(struct host_health *host, const struct threads *threads, int64_t at_ms)
{
    struct job_health *job = host->job;
    const bool waits = threads->count == 0 || place_awaits_devices(&threads->all[0].place);

    if (job->stall.overdue_ms > job->steps.last_ms && job->stall.overdue_host != host->number &&
        (waits || !job->stall.overdue_host_waits))
        return;
    json_decref(job->stall.overdue_stacks);
    job->stall.overdue_stacks = stacks_of_host(host->name, threads, job->pathways);
    job->stall.overdue_host = host->number;
    job->stall.overdue_host_waits = waits;
    job->stall.overdue_ms = at_ms;
}

json_t *stall_overdue_stacks(const struct host_health *host, int64_t since_ms)
{
    const struct job_health *job = host->job;

    return job->stall.overdue_host == host->number && job->stall.overdue_ms >= since_ms
               ? json_incref(job->stall.overdue_stacks)
               : NULL;
}

void stall_end(struct job_health *job, int64_t ended_ms)
{
    struct incident *incident = TAKE(job->stall.incident);

    job->stall.asked_ms = 0;
    if (!incident)
        return;
    incident_end(incident, ended_ms);
    incident->lost_ms = job->stall.lost_before_ms + fmax((double)(ended_ms - job->stall.began_ms), 0);
    job->stall.ended_ms = ended_ms;
    incident_explain(incident, incident->source ? incident->source : "", "The job made no step for %s. %s",
                     DURATION(MAX(ended_ms - job->stall.began_ms, 0)), job->stall.explanation);
}

void stall_on_step(struct job_health *job, int64_t step_ms)
{
    const bool is_blind = job->first->recorder != RECORDER_ON;
    const int64_t waited_ms =
        is_blind && job->steps.last_ms ? step_ms - job->steps.last_ms : job->stall.waited_ms;

    if (!job->stall.incident && job->steps.count > 1 && job->stall.progress_ms < job->steps.last_ms)
        job->stall.longest_wait_ms = MAX(job->stall.longest_wait_ms, waited_ms);
    job->stall.waited_ms = 0;
    stall_end(job, step_ms);
}

static bool all_may_await_devices(const struct job_health *job)
{
    FOREACH_JOB_HOST(host, job) {
        if (host->now && !place_awaits_devices(host->now))
            return false;
    }
    return true;
}

/* How long the devices may need for the steps that the loop has run ahead. A loop that keeps waiting for its
 * results has shown that. Any other may be as far ahead as JAX lets it. */
static double queued_work_ms(const struct job_health *job)
{
    const struct profile *usual = &job->first->pace.usual.time;
    const bool has_shown = usual->count == 0 || (profile_share_of(usual, ACTIVITY_DEVICE) > 0.05 &&
                                                 profile_share_of(usual, ACTIVITY_DISPATCH) < 0.2);

    if (job->first->now && job->steps.count <= RUN_AHEAD_STEPS && job_step_ms(job) < DISPATCH_MS)
        return 5 * (double)job->stall.after_ms;
    return fmax(2 * (double)job->stall.longest_wait_ms, has_shown ? 0 : RUN_AHEAD_STEPS * job_step_ms(job));
}

/* Whether there has been neither a step nor other progress for least_ms, and for longer than steps explain.
 */
static bool is_idle_for(const struct job_health *job, int64_t least_ms)
{
    const int64_t now_ms = clock_now_ms();
    const bool all_silent = now_ms > MAX(job->stall.heard_ms + SILENCE_MS, job->stall.deaf_until_ms);
    const double idle_ms = (double)((all_silent ? now_ms : job->stall.heard_ms) -
                                    MAX(job->steps.last_ms, job->stall.progress_ms));

    /* A first step is start-up, however long it takes. An agent without the recorder tells of it at its end.
     */
    if (!job->first || job->steps.count < (job->first->recorder == RECORDER_ON ? 2 : 1) ||
        job->exited_count > 0 || idle_ms < fmax((double)least_ms, USUAL_STEPS * job_step_ms(job)))
        return false;
    return !all_may_await_devices(job) || idle_ms >= queued_work_ms(job);
}

bool stall_is_overdue(const struct job_health *job)
{
    return is_idle_for(job, OVERDUE_MS);
}

const char *stall_excuse(const struct job_health *job)
{
    const bool is_late = job->stall.heard_ms > job->steps.last_ms + STUCK_MS;

    return is_late && job->stall.progress_ms > MAX(job->steps.last_ms, job->stall.heard_ms - ALL_HEARD_MS)
               ? job->stall.progress
               : NULL;
}

/* A host that has just hung up is about to be a crash. */
static bool is_stalled(const struct job_health *job)
{
    return job->stall.after_ms > 0 && job->hung_up_count == 0 && !crash_current(job) &&
           is_idle_for(job, job->stall.after_ms);
}

static void keep_up(struct job_health *job)
{
    struct incident *incident = job->stall.incident;
    const int64_t stalled_ms = clock_now_ms() - job->stall.began_ms;

    incident->last_ms = clock_now_ms();
    incident->lost_ms = job->stall.lost_before_ms + (double)stalled_ms;
    job->stall.saved_ms = incident->last_ms;
    incident_explain(incident, incident->source ? incident->source : "",
                     "The job has made no step for %s. %s", DURATION(stalled_ms), job->stall.explanation);
}

/* A stall that is found again after a restart of the service began at the same step, and is no repeat. */
static struct incident *open_stall(struct job_health *job, const char *source)
{
    AUTO_FREE char *cause = job_name_cause(job, INCIDENT_STALL, "", source);
    struct incident *incident = incidents_open(&job->incidents, INCIDENT_STALL, cause, job->steps.last_ms);
    const bool is_same = incident->count > 0 && incident->last_ms > job->steps.last_ms + SECOND_MS;

    job->stall.incident = incident;
    job->stall.began_ms = job->steps.last_ms;
    job->stall.lost_before_ms =
        fmax(incident->lost_ms - (is_same ? (double)(incident->last_ms - job->steps.last_ms) : 0), 0);
    incident->count += !is_same;
    incident->lasting = true;
    text_replace(&incident->source, *source ? source : NULL);
    return incident;
}

struct stacks *job_begin_stacks(const struct job_health *job)
{
    const double late_ms = fmax(STUCK_MS, fmax(3 * job_step_ms(job), 2 * (double)job->stall.longest_wait_ms));

    return stacks_new(job->stall.asked_ms || (double)(job->stall.heard_ms - job->steps.last_ms) > late_ms ||
                          (double)(clock_now_ms() - job->steps.last_ms) > late_ms + SILENCE_MS,
                      job->pathways);
}

void job_on_stacks(struct job_health *job, struct stacks *stacks)
{
    struct standstill standstill;

    if (job->stall.incident || !job->stall.asked_ms || !is_stalled(job))
        return;
    stacks_judge(stacks, &standstill);

    struct incident *incident = open_stall(job, standstill.source);

    for (size_t i = 0; i < standstill.host_count; i++)
        incident_add_host(incident, standstill.hosts[i]);
    incident_set_stacks(incident, stacks_to_json(stacks, true));
    TEXT_PRINT(job->stall.explanation, "%s %s", standstill.finding,
               job->crash.dead_thread ? job->crash.dead_thread
               : job->pathways && standstill.awaits_devices
                   ? "The stacks cover only the Pathways head, so read the logs of the proxy and the workers."
                   : standstill.advice);
    text_trim(job->stall.explanation);
    keep_up(job);
}

static void open_blind_stall(struct job_health *job)
{
    open_stall(job, "");
    TEXT_PRINT(job->stall.explanation, "Without the recorder there are no stacks, and a long compilation or "
                                       "evaluation would look the same.");
    keep_up(job);
}

void stall_review(struct job_health *job)
{
    const int64_t now_ms = clock_now_ms();
    const bool is_blind = job->first && job->first->recorder != RECORDER_ON;

    /* The hosts only seem silent to a service that has itself stood still. */
    if (job->reviewed_ms && now_ms > job->reviewed_ms + 3 * SECOND_MS)
        job->stall.deaf_until_ms = now_ms + SILENCE_MS;
    /* Without the recorder, steps are not reported while a trace runs. */
    if (!job->stall.incident &&
        (job->tracing == JOB_ENDING_TRACE || (job->tracing == JOB_TRACED && is_blind)))
        note_progress(job, now_ms, "being traced");
    if (job->stall.incident && job->stall.progress_ms > job->stall.asked_ms && job->tracing == JOB_UNTRACED &&
        !is_blind)
        stall_end(job, job->stall.progress_ms);
    if (job->stall.incident && now_ms >= job->stall.saved_ms + SILENCE_MS)
        keep_up(job);
    if (job->stall.incident || (job->stall.asked_ms && now_ms < job->stall.asked_ms + ASK_AGAIN_MS) ||
        !is_stalled(job))
        return;
    job->stall.asked_ms = now_ms;
    if (is_blind)
        open_blind_stall(job);
    else
        job->owner.ask_stacks(job->owner.context);
}
