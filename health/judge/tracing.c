/* Traces, as the account sees them: when one is needed, how long it must be, and what it has cost. */
#include "health/judge/hearing.h"

enum {
    AMPLE_STEPS = 12, /* enough to tell a change from noise */
    AMPLE_MS = 2000,
    SHORTEST_MS = 500,
    SHORTEST_ON_PATHWAYS_MS = 2000, /* a shorter one may hold nothing of the devices */
    LONGEST_MS = 120000,
};

#define LEAST_STEPS 3.2 /* two whole ones, wherever it begins */

bool devices_are_the_limit(const struct hearing *hearing)
{
    const double busy = sight_of(hearing, hearing->period).busy_percent;
    bool is_most = busy > HEALTHY_PERCENT;

    for (size_t i = 0; i < hearing->findings.count; i++) {
        /* Samples see only the callbacks that happen to run on the loop's thread. */
        if (text_equal(hearing->findings.all[i].advice, ADVICE_CALLBACKS))
            return true;
        is_most &= hearing->findings.all[i].percent <= busy;
    }
    return is_most;
}

int64_t trace_length_ms(const struct hearing *hearing)
{
    const double step_ms = hearing->judgement.step_ms;
    const double ms =
        step_ms > 0 ? fmin(AMPLE_STEPS * step_ms, fmax(LEAST_STEPS * step_ms, AMPLE_MS)) : AMPLE_MS;

    return llround(fmax(fmin(ms, LONGEST_MS), text_equal(hearing->host->platform, "pathways")
                                                  ? SHORTEST_ON_PATHWAYS_MS
                                                  : SHORTEST_MS));
}

/* Steps are counted by the sample, so one that a trace cuts goes to both sides alike. A loop that has run
 * ahead may launch none in a trace, which then has no known cost. */
json_t *tracing_to_json(const struct hearing *hearing)
{
    double ms[2] = {0}, steps[2] = {0}, all_ms = 0;

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        const struct sample *sample = &hearing->host->samples[at];
        const enum heading heading = hearing->moments[at].heading;

        all_ms += sample->is_traced ? sample->ms : 0;
        if (hearing->loop.steps && hearing->moments[at].phase == PHASE_LOOP && heading <= HEADING_HOST) {
            ms[sample->is_traced] += sample->ms;
            steps[sample->is_traced] += (double)(loop_steps_at(&hearing->loop, sample->end_ms) -
                                                 loop_steps_at(&hearing->loop, sample->end_ms - sample->ms));
        }
    }
    if (all_ms == 0)
        return json_null();
    return json_pack("{sI so?}", "ms", (json_int_t)all_ms, "lost_ms",
                     steps[false] > 0 && steps[true] > 1
                         ? json_integer(llround(fmax(ms[true] - steps[true] * ms[false] / steps[false], 0)))
                         : NULL);
}
