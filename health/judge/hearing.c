/* Chooses the host to hear, and asks the questions in their order. */
#include "health/judge/hearing.h"

enum {
    STRAGGLER_MS = 20000
};

/* A host that makes steps comes before one that only launches programs, and that before one that does
 * neither. */
static int standing_of(const struct recorded_host *host, bool is_live)
{
    const int work = loop_find(host, is_live).steps ? 2 : host->program_count > 0;

    return (is_live && host_is_there(host) ? 8 : 0) + 2 * work + host->has_enrolled;
}

static const struct recorded_host *choose_host(const struct hearing *hearing)
{
    const struct recorded_host *best = NULL;
    int best_standing = -1;

    FOREACH_HOST_OF_JOB(host, hearing) {
        if (!host->is_whole && best && host_is_there(best) >= host_is_there(host))
            continue;

        const int standing = standing_of(host, hearing->is_live);

        if (standing > best_standing || (standing == best_standing && host->index < best->index)) {
            best = host;
            best_standing = standing;
        }
    }
    return best;
}

static void hear(struct hearing *hearing, const struct recorded_host *host)
{
    hearing->host = host;
    hearing->is_blind =
        host->off[OFF_DEVICES] || host->off[OFF_RECORDER] || hearing->recording->traced.doubted_ms;
    hearing->loop = loop_find(host, hearing->is_live);
}

/* The time that the others spend in collectives looks like work. The one they wait for shows what it is. */
static void hear_straggler(struct hearing *hearing)
{
    const struct period last = {hearing->host->until_ms - STRAGGLER_MS, INT64_MAX};

    hearing->straggler =
        find_straggler(hearing, period_within(hearing->loop.period, hearing->is_live ? last : ALWAYS));
    if (hearing->straggler.host && (hearing->is_live || hearing->straggler.host->is_whole))
        hear(hearing, hearing->straggler.host);
}

void hearing_open(struct hearing *hearing, const struct recording *recording, int64_t now_ms, bool is_live)
{
    static const struct recorded_host nobody = {"", "", .platform = "", .stall_after_ms = -1};

    *hearing = (struct hearing){recording, now_ms, is_live};
    FOREACH_HOST_OF_JOB(host, hearing) {
        hearing->host_count++;
    }
    hear(hearing, hearing->host_count ? choose_host(hearing) : &nobody);
    if (hearing->host_count > 1 && hearing->loop.steps)
        hear_straggler(hearing);
    moments_find(hearing);
    ask_of_stalls(hearing);
    ask_of_pauses(hearing);
    ask_of_pace(hearing);
    ask_of_recompiles(hearing);
    ask_of_memory(hearing);
    ask_of_endings(hearing);
}

struct ending hearing_open_attempt(struct hearing *hearing, const struct recording *recording, int64_t now_ms)
{
    hearing_open(hearing, recording, now_ms, false);

    const struct ending ending = ending_of_run(hearing);
    const int64_t end_ms = MAX(ending.state == RUN_RUNNING ? now_ms : ending.at_ms,
                               MAX(hearing->host->until_ms, recording->began_ms));

    hearing->period = (struct period){recording->began_ms, end_ms};
    setbacks_find(hearing);
    hearing->lives[hearing->life_count - 1].period.to_ms = end_ms;
    return ending;
}

void hearing_find(struct hearing *hearing, struct period period)
{
    const struct recorded_host *host = hearing->host;
    const size_t first = host_sample_after(host, period.from_ms);

    /* A sample counts whole, so the period holds all of it. Else the shares would add up to over 100. */
    if (hearing->is_live && first < host->sample_count)
        period.from_ms = MIN(period.from_ms, host->samples[first].end_ms - host->samples[first].ms);
    hearing->period = period;
    find_costs(hearing);
    find_compilations(hearing);
    find_stalls(hearing);
    find_on_devices(hearing);
    findings_rank(&hearing->findings);
}

void hearing_close(struct hearing *hearing)
{
    for (size_t i = 0; i < hearing->call_count; i++)
        free(hearing->calls[i]);
    free((void *)hearing->calls);
    free((void *)hearing->program_calls);
    free(hearing->meanings);
    free(hearing->moments);
    free(hearing->lives);
    findings_clear(&hearing->findings);
    judgement_clear(&hearing->judgement);
}
