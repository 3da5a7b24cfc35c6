/* Why a job died. When one host goes the others follow, so the first to go makes the incident. An exception
 * that is reported later takes its place only if it was raised earlier. A job that is restarted and dies the
 * same way repeats the incident. */
#include <inttypes.h>
#include <stdlib.h>

#include "health/state.h"

/* Above this part of its limit, memory is the likely cause of a kill. */
#define NEARLY_FULL 0.85

const struct incident *crash_current(const struct job_health *job)
{
    /* The other hosts may still dispatch a few steps. */
    const bool goes_on =
        (double)(job->steps.last_ms - job->crash.at_ms) > ALL_HEARD_MS + 2 * job_step_ms(job);

    return job->crash.cause && !(goes_on && job->host_count > 0)
               ? incidents_find(&job->incidents, job->crash.cause)
               : NULL;
}

void crash_forget(struct job_health *job)
{
    free(TAKE(job->crash.cause));
    free(TAKE(job->crash.agent));
    free(TAKE(job->crash.dead_thread));
}

static struct incident *open_crash(struct host_health *host, const char *cause, int64_t at_ms)
{
    struct incident *incident = incidents_open(&host->job->incidents, INCIDENT_CRASH, cause, at_ms);

    incident_add_host(incident, host->name);
    incident_repeat(incident, &(struct repeat){host->number, 1, host->step_count, at_ms});
    return incident;
}

static void note_end_of_job(struct job_health *job, const char *cause, const char *agent, int64_t at_ms)
{
    stall_end(job, at_ms);
    text_replace(&job->crash.cause, cause);
    text_replace(&job->crash.agent, agent);
    job->crash.at_ms = at_ms;
}

static struct words describe_step(const struct host_health *host)
{
    struct words words = {""};

    if (host->recorder == RECORDER_ON && host->step_count > 0)
        TEXT_PRINT(words.text, " after %" PRId64 " step%s", host->step_count, PLURAL(host->step_count));
    return words;
}

void crash_on_exception(struct host_health *host, const struct exception *exception, int64_t at_ms)
{
    struct job_health *job = host->job;
    const struct place *place = &exception->thread.place;
    AUTO_FREE char *cause = text_format("crash\t%s\t%s", exception->name, place->source);
    AUTO_FREE char *error =
        text_format("%s%s%s", exception->name, *exception->message ? ": " : "", exception->message);
    const bool is_aftermath = crash_current(job) && !text_equal(job->crash.cause, cause);
    struct thread thread = exception->thread;

    /* What the others raise once a host has gone is about that host. */
    if (is_aftermath && at_ms >= job->crash.at_ms)
        return;

    struct incident *incident = open_crash(host, cause, at_ms);
    const char *stop = strchr(".!?", error[strlen(error) - 1]) ? "" : ".";

    if (exception->fatal) {
        note_end_of_job(job, cause, NULL, at_ms);
        incident_explain(incident, place->source, "The job crashed%s%s, in %s, with %s%s%s",
                         incident_describe_hosts(incident, job->host_count).text, describe_step(host).text,
                         LINE(place), error, stop,
                         strstr(error, "RESOURCE_EXHAUSTED")
                             ? " The device ran out of memory, so try a smaller batch, or look for a leak."
                             : "");
    } else {
        incident_explain(incident, place->source, "Thread %s died%s in %s, with %s%s", thread.name,
                         incident_describe_hosts(incident, job->host_count).text, LINE(place), error, stop);
        text_replace(&job->crash.dead_thread, incident->verdict);
    }
    if (json_array_size(incident->hosts) > 1 && incident->stacks)
        return;
    incident_set_stacks(incident, stacks_of_host(host->name, &(struct threads){1, &thread}, false));
    json_object_set_new(incident->stacks, "verdict", json_string("This is where the exception was raised."));
}

static struct words describe_last_sight(const struct host_health *host)
{
    const struct memory_use *memory = &host->memory;
    char limit[64] = "", used[128] = "";
    struct words words = {""};

    if (memory->host_limit_bytes)
        TEXT_PRINT(limit, " of its %s", BYTES(memory->host_limit_bytes));
    if (memory->host_bytes)
        TEXT_PRINT(used, "using %s%s of host memory", BYTES(memory->host_bytes), limit);
    if (host->now || *used)
        TEXT_PRINT(words.text, " It was last seen %s%s%s%s.", host->now ? "in " : "",
                   host->now ? LINE(host->now) : "", host->now && *used ? ", " : "", used);
    return words;
}

static const char *advise(const struct host_health *host, enum departure departure)
{
    const struct memory_use *memory = &host->memory;

    if (memory->host_limit_bytes &&
        (double)memory->host_bytes > NEARLY_FULL * (double)memory->host_limit_bytes)
        return "That is nearly full, so suspect the out-of-memory killer.";
    if (departure == DEPARTURE_SILENT)
        return "Check whether its machine is up, and can reach pathprof.";
    return "Look for an out-of-memory kill, a preemption or a fault in native code in its log and its exit "
           "code.";
}

void crash_on_vanishing(struct host_health *host, enum departure departure)
{
    struct job_health *job = host->job;

    if (crash_current(job)) {
        struct incident *incident = incidents_find(&job->incidents, job->crash.cause);

        /* Hosts that go in the same moment were killed together; later ones only followed. */
        if (job->crash.agent && host->heard_ms < job->crash.at_ms + SECOND_MS)
            incident_add_host(incident, host->name);
        return;
    }

    AUTO_FREE char *cause = job_name_cause(job, INCIDENT_CRASH, "vanished", host->name);
    struct incident *incident = open_crash(host, cause, host->heard_ms);

    incident_set_stacks(incident, stall_overdue_stacks(host, host->last_step_ms));
    incident_explain(incident, "", "%s %s%s, without an exception or an exit.%s %s", host->name,
                     departure == DEPARTURE_SILENT ? "stopped answering" : "was killed",
                     describe_step(host).text, describe_last_sight(host).text, advise(host, departure));
    note_end_of_job(job, cause, host->agent, host->heard_ms);
}

bool crash_on_return(struct job_health *job, const char *agent)
{
    struct incident *incident = job->crash.cause ? incidents_find(&job->incidents, job->crash.cause) : NULL;

    if (!incident || !text_equal(job->crash.agent, agent))
        return false;
    incident_end(incident, clock_now_ms());
    incident_explain(
        incident, "", "%s vanished for %s and came back, so it was frozen or cut off, and did not crash.",
        json_string_value(json_array_get(incident->hosts, 0)), DURATION(clock_now_ms() - job->crash.at_ms));
    crash_forget(job);
    return true;
}
