/* Which slow steps make an incident. They come as long steps, which the agent has cut out, and as a pace
 * that has changed; both find the same incident by their cause.
 *
 * A host reports a cause in its own code at once. Time spent waiting is reported by one host for all, later,
 * on more evidence, and only if no host has owned up to it: the job's hosts all wait for the slowest, and a
 * busy machine makes every job wait now and then. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "health/state.h"

/* What one long step must lose. The collector is timed exactly, so less will do for it. */
#define LEAST_PAUSE_MS 250
#define LEAST_GC_PAUSE_MS 100
#define LEAST_UNSEEN_PAUSE_MS 500
#define LEAST_WAIT_MS 2000

/* A job counts as slow while an incident's repeats take this part of its time. */
#define SLOW_SHARE 0.05

/* A job's first steps seem fast while it runs ahead, so this many must be known before waiting is news. */
#define STEPS_TO_KNOW_WAITS 100

static char *name_cause(const struct job_health *job, const struct cause *cause)
{
    if (cause->kind == CAUSE_GC)
        return job_name_cause(job, INCIDENT_SLOW_STEP, "gc", "");
    if (!cause_is_on_host(cause))
        return job_name_cause(job, INCIDENT_SLOW_STEP, "waiting", "");

    if (cause->kind == CAUSE_GIL)
        return job_name_cause(job, INCIDENT_SLOW_STEP, "gil", cause->threads[0]->function);
    return job_name_cause(job, INCIDENT_SLOW_STEP, "line", cause_source(cause));
}

/* An incident that a rule opened before the cause was known becomes the incident of that cause. */
static struct incident *open_incident(struct job_health *job, const struct cause *cause, int64_t began_ms)
{
    AUTO_FREE char *name = name_cause(job, cause);
    AUTO_FREE char *of_rule = job_name_cause(job, INCIDENT_SLOW_STEP, "rule", "");
    struct incident *early = incidents_find(&job->incidents, of_rule);

    if (early && !incidents_find(&job->incidents, name) && began_ms < early->last_ms + MINUTE_MS) {
        incidents_rename(&job->incidents, early, name);
        early->count = 0;
        early->lost_ms = 0;
    }
    return incidents_open(&job->incidents, INCIDENT_SLOW_STEP, name, began_ms);
}

static void explain(const struct job_health *job, struct incident *incident, const struct cause *cause,
                    const char *opening, const char *repeats)
{
    const bool is_blind = job->first && job->first->recorder != RECORDER_ON;

    if (is_blind)
        incident_explain(incident, "", "%s.%s Without the recorder only a trace can say why.", opening,
                         repeats);
    else
        incident_explain(incident, cause_source(cause), "%s, and%s the time goes to %s.%s %s", opening,
                         incident_describe_hosts(incident, job->host_count).text, cause_describe(cause).text,
                         repeats, cause_advice(cause));
}

static void report_pause(struct job_health *job, const struct host_health *host,
                         const struct unclaimed *pause)
{
    struct incident *incident = open_incident(job, &pause->cause, pause->began_ms);
    const bool is_new_host = host && incident_add_host(incident, host->name);
    struct words opening, repeats = {""};

    if (host)
        incident_set_stacks(incident, stall_overdue_stacks(host, pause->began_ms));
    if ((!incident_repeat(incident, &pause->repeat) && !is_new_host) || incident->lasting)
        return;
    TEXT_PRINT(opening.text, "A step took %s instead of %s", DURATION(pause->step_ms),
               DURATION(pause->usual_ms));
    if (incident->count > 1)
        TEXT_PRINT(repeats.text, " That has happened %s.", incident_describe_repeats(incident).text);
    explain(job, incident, &pause->cause, opening.text, repeats.text);
}

static bool is_claimed(const struct job_health *job, int64_t since_ms)
{
    /* A host that runs ahead feels another's delay only when it next waits. */
    return job->slow.claimed_ms &&
           (double)(since_ms - job->slow.claimed_ms) < RUN_AHEAD_STEPS * job_step_ms(job) + SECOND_MS;
}

static void keep_unclaimed(struct job_health *job, const struct unclaimed *pause)
{
    struct unclaimed *kept = &job->slow.unclaimed;

    if (kept->repeat.count == 0) {
        *kept = *pause;
        return;
    }
    kept->repeat.count += pause->repeat.count;
    kept->repeat.lost_ms += pause->repeat.lost_ms;
}

void slow_steps_review(struct job_health *job)
{
    struct unclaimed *kept = &job->slow.unclaimed;

    if (kept->repeat.count == 0 ||
        (job->host_count > 1 && clock_now_ms() < kept->repeat.ended_ms + ALL_HEARD_MS))
        return;
    if (!is_claimed(job, kept->began_ms))
        report_pause(job, NULL, kept);
    *kept = (struct unclaimed){0};
}

static double least_pause_ms(const struct cause *cause)
{
    return cause->kind == CAUSE_GC   ? LEAST_GC_PAUSE_MS
           : cause_is_on_host(cause) ? LEAST_PAUSE_MS
                                     : LEAST_WAIT_MS;
}

/* Compiling, an evaluation and a stall are no slow steps, and a server is meant to wait for requests. */
static bool is_accounted_for(const struct job_health *job, const struct long_steps *steps,
                             const struct unclaimed *pause)
{
    return pause->cause.kind == CAUSE_COMPILE || steps->launched_programs || job->stall.after_ms == 0 ||
           job->stall.incident || job->stall.ended_ms > pause->began_ms + SECOND_MS;
}

void slow_steps_on_event(struct host_health *host, const struct long_steps *steps, int64_t ended_ms)
{
    struct job_health *job = host->job;
    const struct profile spent = profile_of(&steps->time, &job->places);
    const struct profile usual = profile_of_usual(steps, &job->places);
    const struct unclaimed pause = {cause_find(&spent, &usual),
                                    {host->number, steps->count, steps->step, ended_ms, steps->lost_ms},
                                    ended_ms - (int64_t)steps->time.ms,
                                    steps->time.ms / (double)steps->count,
                                    steps->usual_ms};
    const bool accounted_for = is_accounted_for(job, steps, &pause);
    const bool is_long = steps->longest_ms - steps->usual_ms >= least_pause_ms(&pause.cause);
    const bool is_own = cause_is_on_host(&pause.cause);

    if (host == job->first)
        series_note_long_step(&job->steps.series, steps->longest_ms);
    if (accounted_for || is_own)
        job->slow.claimed_ms = MAX(job->slow.claimed_ms, ended_ms);
    if (!accounted_for && is_long && is_own)
        report_pause(job, host, &pause);
    else if (!accounted_for && is_long && host == job->first)
        keep_unclaimed(job, &pause);
    if (accounted_for)
        host->spoilt = true;
    if (accounted_for || is_long)
        pace_add_pause(&host->pace, steps, ended_ms, &spent, &usual);
}

void slow_steps_on_time(struct host_health *host, double step_ms)
{
    const double usual_ms = pace_usual_ms(&host->pace);
    const int64_t now_ms = clock_now_ms();
    const struct long_steps steps = {1, host->step_count, step_ms - usual_ms, usual_ms, step_ms};
    const struct unclaimed pause = {{CAUSE_UNKNOWN},
                                    {host->number, 1, 0, now_ms, steps.lost_ms},
                                    now_ms - (int64_t)step_ms,
                                    step_ms,
                                    usual_ms};

    if (usual_ms == 0 || step_ms < 3 * fmax(usual_ms, host->pace.peak_ms) ||
        steps.lost_ms < LEAST_UNSEEN_PAUSE_MS)
        return;
    if (!is_accounted_for(host->job, &steps, &pause))
        report_pause(host->job, NULL, &pause);
    pace_add_pause(&host->pace, &steps, now_ms, &(struct profile){step_ms}, &(struct profile){usual_ms});
}

static void end_slowdown(struct host_health *host)
{
    struct incident *incident = host->slowdown ? incidents_find(&host->job->incidents, host->slowdown) : NULL;

    if (incident && incident->lasting && incident->counting_host == host->number) {
        incident_end(incident, incident->last_ms);
        incident->streak = (struct streak){0};
    }
    free(TAKE(host->slowdown));
}

static bool is_evident(const struct host_health *host, const struct cause *cause)
{
    const struct stretch *slow = &host->pace.slow;
    const int64_t lasted_ms = slow->ended_ms - slow->began_ms;
    const double factor = slow->ms / slow->steps / pace_usual_ms(&host->pace);

    if (host->pace.slow_stretches < 2 || cause->kind == CAUSE_COMPILE || host->job->stall.after_ms == 0)
        return false;
    if (cause_is_on_host(cause))
        return lasted_ms >= (factor >= 3 ? 3 : 10) * SECOND_MS;
    if (host != host->job->first || is_claimed(host->job, slow->began_ms))
        return false;
    if (host->recorder != RECORDER_ON && factor >= 4)
        return lasted_ms >= 3 * SECOND_MS;
    return lasted_ms >= (factor >= 3 || cause->kind == CAUSE_NEW_WAIT ? 10 * SECOND_MS : MINUTE_MS);
}

static void report_slowdown(struct host_health *host, const struct cause *cause)
{
    const struct pace *pace = &host->pace;
    const double usual_ms = pace_usual_ms(pace);
    const double steps = pace->slow.steps - pace->slow.long_steps;
    const double lost_ms = pace->slow.ms - pace->slow.steps * usual_ms - pace->slow.long_lost_ms;
    struct incident *incident =
        open_incident(host->job, cause, MAX(pace->slow.began_ms, host->counted.until_ms));
    const struct repeat repeat = {host->number, (int64_t)fmax(steps - host->counted.steps, 0),
                                  host->step_count, pace->slow.ended_ms,
                                  fmax(lost_ms - host->counted.lost_ms, 0)};
    struct words opening;

    if (!text_equal(host->slowdown, incident->cause)) {
        end_slowdown(host);
        host->slowdown = text_copy(incident->cause);
    }
    host->counted = (struct counted){steps, lost_ms, pace->slow.ended_ms};
    if (cause_is_on_host(cause))
        incident_add_host(incident, host->name);
    if (!incident->lasting)
        incident->counting_host = host->number;
    if (!incident_repeat(incident, &repeat))
        return;
    incident->lasting = true;
    incident->count = MAX(incident->count, 1);
    TEXT_PRINT(opening.text, "Steps slowed from %s to %s", DURATION(usual_ms), DURATION(pace->slow_ms));
    explain(host->job, incident, cause, opening.text, "");
}

void slow_steps_on_pace(struct host_health *host, enum pace_news news)
{
    struct pace *pace = &host->pace;

    if (news == PACE_USUAL) {
        end_slowdown(host);
        host->counted = (struct counted){0};
    }
    /* The steps in which a slowdown ebbs away say little about its cause. */
    if (news != PACE_SLOW || (host->slowdown && pace->slow_ms < 0.7 * pace->slow.ms / pace->slow.steps))
        return;

    const struct cause cause = pace_find_cause(pace);

    if (cause_is_on_host(&cause))
        host->job->slow.claimed_ms = MAX(host->job->slow.claimed_ms, pace->slow.ended_ms);
    if (!cause_is_on_host(&cause) && host->recorder == RECORDER_ON && pace->slow_stretches > 1 &&
        (double)host->step_count - pace->slow.steps < STEPS_TO_KNOW_WAITS && !host->slowdown)
        pace_accept(pace);
    else if (is_evident(host, &cause))
        report_slowdown(host, &cause);
}

const struct incident *slow_steps_current(const struct job_health *job)
{
    const struct incident *worst = NULL;
    double most = SLOW_SHARE;

    MAP_FOREACH(incident, job->incidents.first) {
        const double share = incident_recent_share(incident) + incident->lasting;

        if ((incident->kind == INCIDENT_SLOW_STEP || incident->kind == INCIDENT_RECOMPILE) && share >= most) {
            worst = incident;
            most = share;
        }
    }
    return worst;
}

/* A rule may be quicker, or more sensitive, than the judging here. */
static struct incident *open_for_rule(struct job_health *job, double step_ms, double usual_ms)
{
    const int64_t now_ms = clock_now_ms();
    AUTO_FREE char *name = job_name_cause(job, INCIDENT_SLOW_STEP, "rule", "");
    struct incident *incident =
        incidents_open(&job->incidents, INCIDENT_SLOW_STEP, name, now_ms - (int64_t)step_ms);

    incident->count++;
    incident->lost_ms += fmax(step_ms - usual_ms, 0);
    incident->last_ms = now_ms;
    incident_explain(incident, "",
                     "A step took %s instead of %s, so a rule took a trace. Its summary says why.",
                     DURATION(step_ms), DURATION(usual_ms));
    return incident;
}

const char *job_link_trace(struct job_health *job, const char *trace, double step_ms, double usual_ms)
{
    struct incident *found = NULL;

    MAP_FOREACH(incident, job->incidents.first) {
        if ((incident->kind == INCIDENT_SLOW_STEP || incident->kind == INCIDENT_RECOMPILE) &&
            (incident->lasting || incident->last_ms > clock_now_ms() - ALL_HEARD_MS) &&
            (!found || incident->last_ms > found->last_ms))
            found = incident;
    }
    found = found ? found : open_for_rule(job, step_ms, usual_ms);
    TEXT_PRINT(found->trace, "%s", trace);
    found->unsaved = true;
    return found->id;
}
