/* How the job is, in one to three sentences. Each function here speaks if it has the most pressing thing to
 * say, and they are asked in that order. */
#include <math.h>

#include "health/state.h"

/* Parts of the loop's time. */
#define WORTH_NAMING 0.3
#define HARDLY 0.2

#define MENTION_INCIDENTS_MS (10 * MINUTE_MS)

const char *const health_names[HEALTH_COUNT] = {"unknown", "ok", "slow", "stalled"};

static bool say(struct verdict *verdict, enum health health, const char *format, ...) PRINTF(3);

static bool say(struct verdict *verdict, enum health health, const char *format, ...)
{
    va_list arguments;

    verdict->health = health;
    va_start(arguments, format);
    buffer_vprint(&verdict->text, format, arguments);
    va_end(arguments);
    return true;
}

static struct words where_it_is(const struct host_health *host)
{
    struct words words = {""};

    if (host->now && host->now->activity == ACTIVITY_COMPILE)
        TEXT_PRINT(words.text, " It is compiling, in %s.", LINE(host->now));
    else if (host->now)
        TEXT_PRINT(words.text, " It is %sin %s.",
                   place_awaits_devices(host->now) ? "waiting for the devices " : "", LINE(host->now));
    return words;
}

static bool tell_of_end(const struct job_health *job, struct verdict *verdict)
{
    const struct incident *crash = crash_current(job);
    const bool others_are_left = job->host_count > job->exited_count && job->steps.last_ms;

    if (crash)
        return say(verdict, others_are_left ? HEALTH_STALLED : HEALTH_UNKNOWN, "%s", crash->verdict);
    if (job->host_count == 0 && !job->run)
        return say(verdict, HEALTH_UNKNOWN, "The job's agent has not connected yet.");
    if (job->host_count == job->exited_count)
        return say(verdict, HEALTH_UNKNOWN, "The job has ended.");
    if (job->host_count == job->hung_up_count)
        return say(
            verdict, HEALTH_UNKNOWN,
            "The job has just lost its connection. Unless it is back in a few seconds, it was killed.");
    return false;
}

static bool tell_of_start(const struct job_health *job, struct verdict *verdict)
{
    if (job->steps.last_ms && (job->steps.count > 1 || job->first->recorder != RECORDER_ON))
        return false;
    if (job->steps.last_ms)
        return say(verdict, HEALTH_UNKNOWN, "The job is in its first step.%s", where_it_is(job->first).text);
    if (job->first->recorder != RECORDER_ON)
        return say(verdict, HEALTH_UNKNOWN,
                   "The job has reported no step. Without the recorder, steps need a StepTraceAnnotation.");
    if (job->first->now && job->first->now->activity == ACTIVITY_COMPILE)
        return say(verdict, HEALTH_UNKNOWN, "The job is making no steps yet.%s",
                   where_it_is(job->first).text);
    return say(verdict, HEALTH_UNKNOWN, "The job %s.%s If a loop is running, call pathprof.step() in it.",
               *job->steps.source ? "has left its loop" : "has made no step yet",
               where_it_is(job->first).text);
}

static const struct host_health *first_not_waiting(const struct job_health *job)
{
    FOREACH_JOB_HOST(host, job) {
        if (host->now && !place_awaits_devices(host->now))
            return host;
    }
    return job->first;
}

static bool tell_of_standstill(const struct job_health *job, struct verdict *verdict)
{
    const struct words since = words_duration((double)(clock_now_ms() - job->steps.last_ms));
    const char *excuse = stall_excuse(job);

    if (job->stall.incident) {
        verdict->host = first_not_waiting(job);
        return say(verdict, HEALTH_STALLED, "The job has made no step for %s. %s", since.text,
                   job->stall.explanation);
    }
    if (stall_is_overdue(job) && job->stall.after_ms == 0)
        return say(verdict, HEALTH_OK, "The job has made no step for %s, which it is allowed to.%s",
                   since.text, where_it_is(job->first).text);
    if (stall_is_overdue(job)) {
        verdict->host = first_not_waiting(job);
        return say(
            verdict, HEALTH_SLOW,
            "The job has made no step for %s, which is not yet a stall.%s GET /targets/%s/stacks shows every "
            "thread.",
            since.text, where_it_is(verdict->host).text, job->owner.target);
    }
    if (excuse && !slow_steps_current(job))
        return say(verdict, HEALTH_OK, "The job has made no step for %s, because it is %s.", since.text,
                   excuse);
    return false;
}

static bool tell_of_slowdown(const struct job_health *job, struct verdict *verdict)
{
    const struct incident *incident = slow_steps_current(job);

    FOREACH_JOB_HOST(host, job) {
        if (incident && host->number == incident->counting_host)
            verdict->host = host;
    }
    return incident && say(verdict, HEALTH_SLOW, "%s", incident->verdict);
}

static bool tell_of_warm_up(const struct job_health *job, struct verdict *verdict)
{
    const struct host_health *host = job->first;
    const bool has_samples = !host->now || host->slices[0].ms + host->slices[1].ms >= ENOUGH_TIME_MS;

    /* The first step time that an agent reports can hold a compilation. */
    if (host->recorder == RECORDER_ON ? host->records_of_steps > 0 && job->steps.current_ms > 0 && has_samples
                                      : host->step_count > 2)
        return false;
    return say(verdict, HEALTH_OK, "The job has begun its steps, and nothing is wrong so far.");
}

static struct words describe_pace(const struct job_health *job)
{
    struct words words;

    TEXT_PRINT(words.text, "Steps take %s", DURATION(job->steps.current_ms));
    return words;
}

static bool tell_of_doubt(const struct job_health *job, struct verdict *verdict)
{
    const struct pace *pace = &job->first->pace;

    if (pace->slow_stretches == 0 || job->stall.after_ms == 0)
        return false;
    return say(verdict, HEALTH_OK,
               "The latest steps took %s instead of the usual %s. That has not lasted long enough to be an "
               "incident.",
               DURATION(pace->slow_ms), DURATION(pace_usual_ms(pace)));
}

static bool tell_of_straggler(const struct job_health *job, struct verdict *verdict)
{
    const struct straggler found = straggler_find(job);
    char alike[64] = "";

    if (!found.host)
        return false;
    if (found.alike)
        TEXT_PRINT(alike, " (and %zu more like it)", found.alike);
    verdict->host = found.host;
    if (found.certain)
        return say(
            verdict, HEALTH_SLOW,
            "%s, because the other hosts wait for %s%s. There %.0f%% of the time goes to %s. Find out why "
            "that is slower on this host than on the others.",
            describe_pace(job).text, found.host->name, alike, 100 * found.share,
            cause_describe(&found.cause).text);
    return say(
        verdict, HEALTH_OK,
        "%s, at a steady pace. On %s%s, unlike the other hosts, %.0f%% of the time goes to %s. A trace shows "
        "whether they wait for it.",
        describe_pace(job).text, found.host->name, alike, 100 * found.share,
        cause_describe(&found.cause).text);
}

static bool tell_of_leak(const struct job_health *job, struct verdict *verdict)
{
    const struct leak *leak = leak_current(job);

    return leak && say(verdict, HEALTH_OK, "%s", leak->incident->verdict);
}

static const struct place *longest_wait(struct profile *time)
{
    profile_sort(time);
    FOREACH_PORTION(portion, time) {
        if (place_is_of_loop(portion->place) && portion->place->activity == ACTIVITY_DEVICE)
            return profile_share(time, portion->place) >= HARDLY / 2 ? portion->place : NULL;
    }
    return NULL;
}

/* Work on the host costs nothing while the devices have work of their own, and only a trace shows that. */
static bool tell_of_host_work(const struct job_health *job, struct verdict *verdict)
{
    struct profile time = host_recent_time(job->first, MINUTE_SLICES);
    const struct cause cause = cause_find_on_host(&time, &(struct profile){0});
    const struct place *wait = longest_wait(&time);

    if (!cause_is_on_host(&cause) || cause.ms < WORTH_NAMING * time.ms)
        return false;
    if (cause.kind == CAUSE_GIL)
        return say(verdict, HEALTH_OK,
                   "%s, at a steady pace. Thread %s keeps the GIL busy in %s, which delays the loop whenever "
                   "that needs it. %s",
                   describe_pace(job).text, cause.threads[0]->thread, LINE(cause.threads[0]),
                   cause_advice(&cause));
    say(verdict, HEALTH_OK, "%s, at a steady pace, and %.0f%% of the time goes to %s. ",
        describe_pace(job).text, fmin(100 * cause.ms / time.ms, 100), cause_describe(&cause).text);
    if (profile_share_awaiting_devices(&time) < HARDLY)
        return say(verdict, HEALTH_OK,
                   "The loop hardly waits for the devices, so that is what sets the pace. If that is as "
                   "intended the job is healthy, and if not, speed it up or do it ahead of time.");
    if (wait)
        return say(
            verdict, HEALTH_OK,
            "Another %.0f%% goes to waiting for the devices in %s. If the loop waits there in every step, "
            "the two may not overlap, which a trace would show.",
            100 * profile_share(&time, wait), LINE(wait));
    return say(verdict, HEALTH_OK, "A trace shows whether the devices have work meanwhile.");
}

static const struct incident *latest_incident(const struct job_health *job)
{
    const struct incident *latest = NULL;

    MAP_FOREACH(incident, job->incidents.first) {
        if (incident->last_ms > (latest ? latest->last_ms : clock_now_ms() - MENTION_INCIDENTS_MS))
            latest = incident;
    }
    return latest;
}

static bool tell_of_health(const struct job_health *job, struct verdict *verdict)
{
    const struct profile time = host_recent_time(job->first, MINUTE_SLICES);
    const double waiting = profile_share_awaiting_devices(&time);
    const struct incident *incident = latest_incident(job);

    say(verdict, HEALTH_OK, "%s, and the job is healthy.", describe_pace(job).text);
    if (waiting >= 0.5)
        say(verdict, HEALTH_OK, " The loop spends %.0f%% of its time launching programs or waiting for them.",
            100 * waiting);
    if (incident)
        say(verdict, HEALTH_OK, " It had a %s incident%s%s %s ago.", incident_kind_names[incident->kind],
            incident->source ? " in " : "", incident->source ? words_line("", incident->source).text : "",
            DURATION(fmax((double)(clock_now_ms() - incident->last_ms), SECOND_MS)));
    return true;
}

struct verdict verdict_of(const struct job_health *job)
{
    static bool (*const speakers[])(const struct job_health *, struct verdict *) = {
        tell_of_end,       tell_of_start, tell_of_standstill, tell_of_slowdown,  tell_of_warm_up,
        tell_of_straggler, tell_of_leak,  tell_of_doubt,      tell_of_host_work, tell_of_health,
    };
    struct verdict verdict = {.host = job ? job->first : NULL};

    if (!job)
        say(&verdict, HEALTH_UNKNOWN,
            "Only the agent can tell how a job is. Run the job with it (python -m pathprof train.py), or "
            "take a trace.");
    for (size_t i = 0; job && !speakers[i](job, &verdict); i++)
        continue;
    return verdict;
}
