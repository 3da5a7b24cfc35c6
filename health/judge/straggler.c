/* Which host the others wait for, whether or not it was ever otherwise. Their devices are busy in a
 * collective while its own have no work. */
#include "health/judge/hearing.h"

enum {
    LEAST_MS = 2500, /* less of a host's time is too few samples to go by */
    LEAST_STEPS = 5,
};

/* The part of the time by which a host must differ from the rest. */
#define LEAST_DIFFERENCE 0.3

/* -1 if there is too little to go by. */
static double idle_share(const struct recorded_host *host, struct period period)
{
    double ms = 0, idle_ms = 0;

    for (size_t i = host_sample_after(host, period.from_ms);
         i < host->sample_count && host->samples[i].end_ms <= period.to_ms; i++) {
        const struct sample *sample = &host->samples[i];
        const enum activity activity = activity_of(sample);

        if (!sample->leaf || activity == ACTIVITY_COMPILE)
            continue;
        ms += sample->ms;
        /* On CPUs, a small program waits in its collective inside its launch. */
        idle_ms +=
            sample_seems_busy(sample) || (activity == ACTIVITY_DISPATCH && !sample->is_late) ? 0 : sample->ms;
    }
    return host->index >= 0 && ms >= LEAST_MS ? idle_ms / ms : -1;
}

struct straggler find_straggler(const struct hearing *hearing, struct period period)
{
    AUTO_FREE double *shares = memory_new(hearing->recording->host_count, sizeof *shares);
    struct straggler found = {0};
    size_t others = 0;
    double others_idle = 0;

    if (loop_steps_in(&hearing->loop, period) < LEAST_STEPS ||
        hearing->host->until_ms - program_last(hearing->loop.steps).at_ms >
            (hearing->is_live ? 2 * SECOND_MS + (int64_t)(3 * hearing->loop.mean_ms) : INT64_MAX))
        return found;
    FOREACH_HOST_OF_JOB(host, hearing) {
        shares[host->number] = idle_share(host, period);
        if (shares[host->number] > found.share)
            found = (struct straggler){host, 0, shares[host->number]};
    }
    FOREACH_HOST_OF_JOB(host, hearing) {
        const double share = shares[host->number];

        if (share < 0 || host == found.host)
            continue;
        found.alike += share > found.share - LEAST_DIFFERENCE;
        others += share <= found.share - LEAST_DIFFERENCE;
        others_idle += share <= found.share - LEAST_DIFFERENCE ? share : 0;
    }
    if (others <= found.alike)
        return (struct straggler){0};
    found.share -= others_idle / (double)others;
    return found;
}
