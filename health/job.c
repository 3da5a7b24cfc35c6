/* Keeps a job's hosts, and takes each part of a record to the question that it bears on. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "health/state.h"

enum {
    SLICE_MS = 10000,
    MOST_DEPARTED = 16384,
    COMPILING_STEPS = 3, /* the time until these have begun is start-up, and says nothing about a step */
    WATCHED_RECORDS = 15,
    WATCHED_HOSTS = 64, /* more would be too many polls */
};

struct job_health *job_health_new(const struct job_owner *owner)
{
    struct job_health *job = NEW(struct job_health);

    job->owner = *owner;
    job->incidents = (struct incidents){owner->target, owner->archive};
    job->departed = json_object();
    TAILQ_INIT(&job->hosts);
    return job;
}

static void host_free(struct host_health *host)
{
    struct job_health *job = host->job;

    TAILQ_REMOVE(&job->hosts, host, link);
    job->host_count--;
    job->exited_count -= host->exited;
    job->hung_up_count -= host->hung_up;
    if (job->first == host)
        job->first = TAILQ_FIRST(&job->hosts);
    free(host->agent);
    free(host->name);
    free(host->slowdown);
    free(host);
}

/* The job is starting up again, on some or all of its hosts. */
static void forget_steps(struct job_health *job)
{
    stall_end(job, job->stall.heard_ms);
    crash_forget(job);
    recompile_forget(job);
    json_decref(job->stall.overdue_stacks);
    memset(&job->steps, 0, sizeof job->steps);
    memset(&job->slow, 0, sizeof job->slow);
    memset(&job->stall, 0, sizeof job->stall);
    job->stall.after_ms = job->owner.stall_after_ms;
}

static void forget_all(struct job_health *job)
{
    forget_steps(job);
    leak_end(job, NULL);
    incidents_close(&job->incidents);
    places_clear(&job->places);
    json_object_clear(job->departed);
    json_decref(TAKE(job->off));
}

static void discard(void *context, const char *cause, json_t *document, bool is_new)
{
    (void)context, (void)cause, (void)document, (void)is_new;
}

void job_health_free(struct job_health *job)
{
    if (!job)
        return;
    job->incidents.archive.save = discard;
    while (!TAILQ_EMPTY(&job->hosts))
        host_free(TAILQ_FIRST(&job->hosts));
    forget_all(job);
    json_decref(job->departed);
    free(job->run);
    free(job);
}

struct host_health *job_join(struct job_health *job, const struct newcomer *newcomer)
{
    struct host_health *host = NEW(struct host_health);
    const bool has_left = json_object_get(job->departed, newcomer->agent);
    const bool has_returned = has_left || crash_on_return(job, newcomer->agent);

    if (!has_left && job->host_count == 0) {
        forget_all(job);
    } else if (!has_returned && crash_current(job)) {
        incidents_note_restart(&job->incidents);
        forget_steps(job);
        job->steps.since_ms = clock_now_ms();
    }
    *host = (struct host_health){job,
                                 ++job->joined,
                                 text_copy(newcomer->agent),
                                 text_copy(newcomer->host),
                                 newcomer->index,
                                 RECORDER_ON,
                                 .heard_ms = clock_now_ms(),
                                 .polls_to_trust = has_left ? 2 : 0,
                                 .serial = -1,
                                 .event_id = -1};
    TAILQ_INSERT_TAIL(&job->hosts, host, link);
    job->host_count++;
    job->first = job->first ? job->first : host;
    job->pathways = newcomer->pathways;
    text_replace(&job->run, newcomer->run);
    return host;
}

void host_depart(struct host_health *host, enum departure departure)
{
    struct job_health *job = host->job;

    if (json_object_size(job->departed) >= MOST_DEPARTED)
        json_object_clear(job->departed);
    if (departure == DEPARTURE_ANNOUNCED)
        json_object_set_new(job->departed, host->agent, json_null());
    else if (!host->exited && host->polls_to_trust == 0)
        crash_on_vanishing(host, departure);
    slow_steps_on_pace(host, PACE_USUAL);
    leak_end(job, host);
    host_free(host);
    if (job->host_count == 0)
        stall_end(job, MAX(job->stall.heard_ms, job->reviewed_ms));
}

void host_on_hang_up(struct host_health *host)
{
    host->job->hung_up_count += !host->hung_up;
    host->hung_up = true;
}

/* The host that stands for the job has the lowest index, but one that has made a step comes before any that
 * has not. */
static bool comes_before(const struct host_health *host, const struct host_health *other)
{
    const bool has_stepped = host->last_step_ms != 0, other_has_stepped = other->last_step_ms != 0;

    return has_stepped == other_has_stepped ? host->index < other->index : has_stepped;
}

static void note_heard(struct host_health *host)
{
    struct job_health *job = host->job;

    host->heard_ms = clock_now_ms();
    job->hung_up_count -= host->hung_up;
    host->hung_up = false;
    if (comes_before(host, job->first))
        job->first = host;
}

void host_on_poll(struct host_health *host, enum recorder recorder, int64_t index)
{
    host->recorder = recorder;
    host->index = index;
    host->polls_to_trust -= host->polls_to_trust > 0;
    note_heard(host);
    if (recorder != RECORDER_ON)
        host->job->stall.heard_ms = host->heard_ms;
}

/* Hosts date the same step a little differently, and one of them may tell of it late. */
static void note_step(struct host_health *host, int64_t step_ms, const char *source)
{
    struct job_health *job = host->job;

    host->last_step_ms = step_ms;
    if (step_ms <= MAX(job->steps.last_ms, job->steps.since_ms))
        return;
    if (host->step_count > job->steps.count || host->recorder != RECORDER_ON ||
        step_ms > job->steps.last_ms + SECOND_MS)
        stall_on_step(job, step_ms);
    job->steps.last_ms = step_ms;
    job->steps.count = host->step_count;
    TEXT_PRINT(job->steps.source, "%s", source);
}

void host_on_step_times(struct host_health *host, const json_t *steps_ms, double current_ms)
{
    struct job_health *job = host->job;
    const int64_t now_ms = clock_now_ms(), before_ms = host->last_step_ms;
    int64_t count = 0;
    double total_ms = 0;

    job->steps.current_ms = current_ms;
    for (size_t i = 0; host->recorder != RECORDER_ON && i < json_array_size(steps_ms); i++) {
        const double ms = json_number_value(json_array_get(steps_ms, i));

        if (ms <= 0 || ms >= (double)DAY_MS)
            continue;
        count++;
        total_ms += ms;
        series_note_long_step(&job->steps.series, ms);
        slow_steps_on_time(host, ms);
    }
    if (count == 0)
        return;
    /* Each time may stand for a whole burst of steps, so the count is only the least that it can be. */
    host->step_count += count;
    note_step(host, now_ms, "marker");
    series_add(&job->steps.series, count, total_ms, now_ms);
    if (before_ms)
        slow_steps_on_pace(host, pace_add_steps(&host->pace, count, total_ms, before_ms, now_ms));
    else
        pace_skip(&host->pace, now_ms);
}

struct profile host_recent_time(const struct host_health *host, size_t slices)
{
    struct profile sum = {0};

    for (size_t i = 0; i < slices; i++)
        profile_add(&sum, &host->slices[i], 1);
    return sum;
}

static void take_time(struct host_health *host, const struct spending *spending)
{
    const struct profile time = profile_of(spending, &host->job->places);

    if (host->slices[0].ms >= SLICE_MS) {
        memmove(host->slices + 1, host->slices, sizeof host->slices - sizeof *host->slices);
        host->slices[0] = (struct profile){0};
    }
    profile_add(&host->slices[0], &time, 1);
    pace_add_time(&host->pace, &time);
    host->compiled = profile_share_of(&time, ACTIVITY_COMPILE) > 0.1;

    const struct profile lately = host_recent_time(host, 2);

    host->share_on_host = profile_share_on_host(&lately);
    host->share_waiting = profile_share_awaiting_devices(&lately);
}

static void take_event(struct host_health *host, const struct event *event)
{
    const int64_t ended_ms = clock_now_ms() - event->ago_ms;

    if (event->id <= host->event_id)
        return;
    host->event_id = event->id;
    if (event->type == EVENT_LONG_STEPS) {
        slow_steps_on_event(host, &event->long_steps, ended_ms);
    } else if (event->type == EVENT_COMPILATION) {
        recompile_on_event(host, &event->compilation, ended_ms);
    } else if (event->type == EVENT_STACKS) {
        stall_on_overdue(host, &event->stacks, ended_ms);
    } else if (event->type == EVENT_EXCEPTION) {
        crash_on_exception(host, &event->exception, ended_ms);
    } else if (event->type == EVENT_EXIT && !host->exited) {
        host->exited = true;
        host->job->exited_count++;
    }
}

/* The agent had found a loop by itself, and has seen it end. */
static void note_end_of_loop(struct host_health *host)
{
    stall_end(host->job, clock_now_ms());
    host->last_step_ms = host->job->steps.last_ms = host->job->steps.count = 0;
}

/* Steps are timed from the last that one record saw begin to the last that a later one did. A loop that runs
 * ahead spends its time waiting, so it is about equally far ahead at both. */
static void take_steps(struct host_health *host, const struct last_step *step, int64_t count_before,
                       bool disturbed)
{
    const int64_t before_ms = host->last_step_ms, step_ms = MAX(clock_now_ms() - step->ago_ms, before_ms);
    const int64_t steps = step->count - count_before;

    if (steps == 0)
        return;
    if (step->count > 0)
        note_step(host, step_ms, step->source);
    else
        note_end_of_loop(host);
    if (steps < 0 || count_before < COMPILING_STEPS) {
        memset(host->slices, 0, sizeof host->slices);
        host->share_on_host = host->share_waiting = 0;
        host->pace = (struct pace){0};
        slow_steps_on_pace(host, PACE_USUAL);
        return;
    }
    host->records_of_steps++;
    if (host == host->job->first)
        series_add(&host->job->steps.series, steps, (double)(step_ms - before_ms), step_ms);
    if (disturbed || host->spoilt || count_before < WARM_UP_STEPS)
        pace_skip(&host->pace, step_ms);
    else
        slow_steps_on_pace(
            host, pace_add_steps(&host->pace, steps, (double)(step_ms - before_ms), before_ms, step_ms));
    /* The step that is under way has had its share of the disturbance. */
    host->spoilt = disturbed;
}

static void take_off_parts(struct job_health *job, const struct record *record)
{
    json_decref(job->off);
    job->off = json_array();
    for (const struct off_part *off = record->off; off < record->off + record->off_count; off++)
        json_array_append_new(job->off, json_pack("{ss ss}", "part", off->part, "reason", off->reason));
}

void host_on_record(struct host_health *host, const struct record *record)
{
    const bool is_newest = record->serial > host->serial;
    const int64_t count_before = host->step_count;

    host->recorder = RECORDER_ON;
    note_heard(host);
    take_time(host, &record->time);
    if (is_newest) {
        host->serial = record->serial;
        host->step_count = record->step.count;
        host->now = *record->now.function ? places_keep(&host->job->places, &record->now) : NULL;
        host->memory = record->memory;
        if (record->compiled_ago_ms >= 0 && record->compiled_ago_ms > record->step.ago_ms)
            host->job->steps.compiled_ms = clock_now_ms() - record->compiled_ago_ms;
        stall_on_record(host, record);
    }
    for (size_t i = 0; i < record->event_count; i++)
        take_event(host, &record->events[i]);
    host->spoilt |= record->traced || host->compiled;
    if (!is_newest)
        return;
    take_steps(host, &record->step, count_before, record->traced || host->compiled);
    leak_on_record(host, record->traced);
    if (host == host->job->first)
        take_off_parts(host->job, record);
}

bool host_is_watched(const struct host_health *host)
{
    const bool is_young =
        host->records_of_steps < WATCHED_RECORDS && clock_now_ms() < host->last_step_ms + ALL_HEARD_MS;
    const bool is_in_doubt =
        pace_seems_slow(&host->pace) && host->pace.slow_stretches < WATCHED_RECORDS && !host->slowdown;

    return host->recorder == RECORDER_ON && host->last_step_ms && host->job->host_count <= WATCHED_HOSTS &&
           (is_young || is_in_doubt);
}

void job_review(struct job_health *job, enum job_tracing tracing)
{
    job->tracing = tracing;
    slow_steps_review(job);
    stall_review(job);
    job->reviewed_ms = clock_now_ms();
}

void job_save(struct job_health *job)
{
    incidents_save(&job->incidents, false);
}

void job_save_new(struct job_health *job)
{
    incidents_save(&job->incidents, true);
}

void job_unsave(struct job_health *job)
{
    MAP_FOREACH(incident, job->incidents.first) {
        incident->unsaved = true;
    }
}

char *job_name_cause(const struct job_health *job, enum incident_kind kind, const char *what,
                     const char *where)
{
    return text_format("%s\t%s\t%s\t%s", incident_kind_names[kind], job->run, what, where);
}

double job_step_ms(const struct job_health *job)
{
    const double usual_ms = job->first ? pace_usual_ms(&job->first->pace) : 0;

    if (usual_ms > 0)
        return usual_ms;
    /* The first step times can hold a compilation. */
    if (job->steps.compiled_ms && job->steps.compiled_ms < job->steps.last_ms && job->steps.count > 1) {
        const double since_ms =
            (double)(job->steps.last_ms - job->steps.compiled_ms) / (double)(job->steps.count - 1);

        return job->steps.current_ms > 0 ? fmin(job->steps.current_ms, since_ms) : since_ms;
    }
    return job->steps.current_ms;
}
