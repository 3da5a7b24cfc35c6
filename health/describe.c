/* A job's health as the API shows it. */
#include <math.h>
#include <sys/param.h>

#include "health/state.h"

enum {
    MOST_TIME_ROWS = 10
};

enum health job_health(const struct job_health *job)
{
    struct verdict verdict = verdict_of(job);

    buffer_clear(&verdict.text);
    return verdict.health;
}

/* A job that was making steps at its last record is taken to go on with that, until the next is due. */
static double seconds_since_step(const struct job_health *job)
{
    const int64_t now_ms = clock_now_ms(), heard_ms = MAX(job->stall.heard_ms, job->steps.last_ms);
    const bool was_stepping = (double)(heard_ms - job->steps.last_ms) < fmax(2 * job_step_ms(job), SECOND_MS);
    const bool goes_on = job->host_count > 0 && was_stepping && now_ms < heard_ms + ALL_HEARD_MS / 2;

    return (double)((goes_on ? heard_ms : now_ms) - job->steps.last_ms) / SECOND_MS;
}

double job_seconds_since_step(const struct job_health *job)
{
    if (!job || job->host_count == 0 || !job->steps.last_ms)
        return -1;
    return seconds_since_step(job);
}

static json_t *positive_ms(double ms)
{
    return ms > 0 ? json_real(round(ms * 1000) / 1000) : json_null();
}

static json_t *positive_integer(int64_t value)
{
    return value > 0 ? json_integer(value) : json_null();
}

static json_t *step_to_json(const struct job_health *job)
{
    const struct steps *steps = &job->steps;
    const bool has_count = !job->first || job->first->recorder == RECORDER_ON;

    if (!steps->last_ms)
        return NULL;
    return json_pack("{so so so ss sf so}", "count", positive_integer(has_count ? steps->count : 0), "ms",
                     positive_ms(steps->current_ms), "usual_ms",
                     positive_ms(job->first ? pace_usual_ms(&job->first->pace) : 0), "source", steps->source,
                     "seconds_since_last", seconds_since_step(job), "series", series_to_json(&steps->series));
}

static json_t *time_to_rows(const struct host_health *host)
{
    struct profile time = host ? host_recent_time(host, MINUTE_SLICES) : (struct profile){0};
    json_t *rows = json_array();

    profile_sort(&time);
    FOREACH_PORTION(portion, &time) {
        const struct place *place = portion->place;
        const double percent = round(1000 * profile_share(&time, place)) / 10;

        if (place_is_of_loop(place) && percent > 0 && json_array_size(rows) < MOST_TIME_ROWS)
            json_array_append_new(rows, json_pack("{ss ss? ss sf}", "name", place->function, "source",
                                                  *place->source ? place->source : NULL, "activity",
                                                  activity_names[place->activity], "percent", percent));
    }
    return rows;
}

/* Devices count first, since they fill first. */
static const struct host_health *find_fullest(const struct job_health *job)
{
    const struct host_health *fullest = job->first;

    FOREACH_JOB_HOST(host, job) {
        const struct memory_use *its = &host->memory, *most = &fullest->memory;

        if (its->device_bytes != most->device_bytes ? its->device_bytes > most->device_bytes
                                                    : its->host_bytes > most->host_bytes)
            fullest = host;
    }
    return fullest;
}

const char *job_fullest_agent(const struct job_health *job)
{
    return job->first ? find_fullest(job)->agent : NULL;
}

static json_t *memory_to_json(const struct host_health *host)
{
    if (!host || (!host->memory.host_bytes && !host->memory.device_bytes))
        return NULL;
    return json_pack("{ss so so so so}", "host", host->name, "host_bytes",
                     positive_integer(host->memory.host_bytes), "host_limit_bytes",
                     positive_integer(host->memory.host_limit_bytes), "device_bytes",
                     positive_integer(host->memory.device_bytes), "device_limit_bytes",
                     positive_integer(host->memory.device_limit_bytes));
}

static const char *why_no_recorder(const struct job_health *job)
{
    if (!job)
        return "The recorder is part of the agent, and this target has none.";
    if (!job->first)
        return "No host is connected.";
    return job->first->recorder == RECORDER_OFF
               ? "The job's agent offers no recorder, as with PATHPROF_RECORDER=off."
               : NULL;
}

static json_t *recorder_to_json(const struct job_health *job)
{
    const char *reason = why_no_recorder(job);

    if (reason)
        return json_pack("{sb s[{ss ss}]}", "on", false, "off", "part", "recorder", "reason", reason);
    return json_pack("{sb so}", "on", true, "off", job->off ? json_deep_copy(job->off) : json_array());
}

void job_describe(const struct job_health *job, bool details, json_t *target)
{
    struct verdict verdict = verdict_of(job);

    json_object_set_new(target, "health", json_string(health_names[verdict.health]));
    json_object_set_new(target, "verdict", json_text(verdict.text.data));
    buffer_clear(&verdict.text);
    if (!details)
        return;
    json_object_update_new(target, json_pack("{so? so ss? so? so}", "step", job ? step_to_json(job) : NULL,
                                             "time", time_to_rows(verdict.host), "time_host",
                                             verdict.host ? verdict.host->name : NULL, "memory",
                                             job ? memory_to_json(find_fullest(job)) : NULL, "recorder",
                                             recorder_to_json(job)));
}
