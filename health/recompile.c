/* Whether a function compiles again after the warm-up. */
#include <stdlib.h>
#include <sys/param.h>

#include "health/state.h"

enum {
    MOST_CALL_SITES = 1024,
    SIGHTINGS = 3,
};

/* A function that is jitted anew is new to JAX each time, and one of JAX's own operations may just be meeting
 * the next array of a tree. So these count only once their line has compiled in several steps. */
struct call_site {
    char *name;
    int64_t step, sightings;
    UT_hash_handle hh;
};

static bool keeps_compiling(struct job_health *job, const char *name, int64_t step)
{
    struct call_site *site;

    HASH_FIND_STR(job->call_sites, name, site);
    if (!site && HASH_COUNT(job->call_sites) >= MOST_CALL_SITES)
        recompile_forget(job);
    if (!site) {
        site = NEW(struct call_site);
        site->name = text_copy(name);
        HASH_ADD_KEYPTR(hh, job->call_sites, site->name, strlen(name), site);
    }
    site->sightings += step > site->step;
    site->step = MAX(site->step, step);
    return site->sightings >= SIGHTINGS;
}

void recompile_forget(struct job_health *job)
{
    while (job->call_sites) {
        struct call_site *site = job->call_sites;

        HASH_DEL(job->call_sites, site);
        free(site->name);
        free(site);
    }
}

static const char *advise(const struct compilation *compilation)
{
    if (compilation->eager)
        return "Give that operation inputs of one shape, or do it in NumPy.";
    if (!*compilation->changed)
        return "Call jax.jit once, outside the loop, and keep shapes and static arguments the same.";
    if (strchr(compilation->changed, '['))
        return "Pad the inputs to a few fixed shapes, and keep their types the same.";
    return "Keep static arguments the same, or pass a value that changes as an array.";
}

static void explain(const struct job_health *job, struct incident *incident,
                    const struct compilation *compilation)
{
    struct words call = {""}, change = {""}, cost;

    if (*compilation->source)
        TEXT_PRINT(call.text, ", called in %s,", words_line("", compilation->source).text);
    if (*compilation->changed)
        TEXT_PRINT(change.text, ", because of a change in %s", compilation->changed);
    if (incident->count > 1)
        TEXT_PRINT(cost.text, "That has happened %s", incident_describe_repeats(incident).text);
    else
        TEXT_PRINT(cost.text, "That took %s", DURATION(incident->lost_ms));
    incident_explain(incident, compilation->source, "%s%s compiled again%s%s. %s. %s", compilation->function,
                     call.text, incident_describe_hosts(incident, job->host_count).text, change.text,
                     cost.text, advise(compilation));
}

void recompile_on_event(struct host_health *host, const struct compilation *compilation, int64_t ended_ms)
{
    struct job_health *job = host->job;
    AUTO_FREE char *cause = job_name_cause(
        job, INCIDENT_RECOMPILE, compilation->eager ? "" : compilation->function, compilation->source);

    if (compilation->step <= WARM_UP_STEPS)
        return;
    job->slow.claimed_ms = MAX(job->slow.claimed_ms, ended_ms);
    if ((compilation->eager || compilation->nth < 2) && !keeps_compiling(job, cause, compilation->step))
        return;

    struct incident *incident =
        incidents_open(&job->incidents, INCIDENT_RECOMPILE, cause, ended_ms - (int64_t)compilation->ms);
    const struct repeat repeat = {host->number, compilation->count, compilation->step, ended_ms,
                                  compilation->ms};
    const bool is_new_host = incident_add_host(incident, host->name);

    if (incident_repeat(incident, &repeat) || is_new_host)
        explain(job, incident, compilation);
}
