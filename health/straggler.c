/* Which host the others wait for, whether or not it was ever otherwise. Time on a host costs nothing while
 * its devices have work, so a host is only certain to hold the job up if it hardly ever waits for them. */
#include "health/state.h"

enum {
    LEAST_STEPS = 5
};

/* Parts of the time: by how much a host must differ from the rest, and the most that a straggler waits. */
#define LEAST_DIFFERENCE 0.3
#define MOST_WAITING 0.2

static bool is_comparable(const struct host_health *host)
{
    return host->index >= 0 && host->step_count >= LEAST_STEPS &&
           host->slices[0].ms + host->slices[1].ms >= ENOUGH_TIME_MS;
}

static const struct host_health *find_busiest(const struct job_health *job)
{
    const struct host_health *busiest = NULL;

    FOREACH_JOB_HOST(host, job) {
        if (is_comparable(host) && (!busiest || host->share_on_host > busiest->share_on_host))
            busiest = host;
    }
    return busiest;
}

struct straggler straggler_find(const struct job_health *job)
{
    const struct host_health *busiest = find_busiest(job);
    const struct host_health *typical = NULL;
    size_t alike = 0, others = 0;
    double others_waiting = 0;

    if (!busiest)
        return (struct straggler){0};
    FOREACH_JOB_HOST(host, job) {
        if (!is_comparable(host) || host == busiest)
            continue;
        if (host->share_on_host > busiest->share_on_host - LEAST_DIFFERENCE) {
            alike++;
        } else {
            others++;
            typical = host;
            others_waiting += host->share_waiting;
        }
    }
    if (!typical || others <= alike ||
        others_waiting / (double)others < busiest->share_waiting + LEAST_DIFFERENCE)
        return (struct straggler){0};

    const struct profile time = host_recent_time(busiest, 2), theirs = host_recent_time(typical, 2);
    const struct profile usual = profile_scaled(&theirs, time.ms);
    const struct cause cause = cause_find_on_host(&time, &usual);

    if (!cause_is_on_host(&cause) || cause.ms < LEAST_DIFFERENCE * time.ms)
        return (struct straggler){0};
    return (struct straggler){busiest,
                              busiest->share_waiting <= MOST_WAITING,
                              alike,
                              cause,
                              cause.ms / time.ms,
                              others_waiting / (double)others};
}
