/* How busy the devices are, and what is said where the samples cannot tell. */
#include "health/judge/hearing.h"

/* For so long Python lets a thread keep the GIL while others want it. */
#define SWITCH_MS 5

/* A program may begin and end while another thread has the GIL, without which no sample can be taken. This
 * is the most of its time that the sample may have missed so. */
static int64_t missed_ms(const struct hearing *hearing, size_t at)
{
    const struct program *main = hearing->loop.main;
    const struct sample *sample = &hearing->host->samples[at];

    if (!main || activity_of(sample) != ACTIVITY_GIL || hearing->moments[at].is_busy)
        return 0;

    const int64_t launches =
        program_count_at(main, sample->end_ms) - program_count_at(main, sample->end_ms - sample->ms);

    return MIN(sample->ms, SWITCH_MS * launches);
}

static const char *why_not_asked(const struct hearing *hearing, struct period period)
{
    if (hearing->recording->traced.doubted_ms)
        return "a trace contradicted the samples";
    if (hearing->host->off[OFF_RECORDER])
        return "the recorder is off";
    if (hearing->is_blind)
        return text_equal(hearing->host->platform, "pathways") ? "asking could block a Pathways job"
                                                               : "the devices cannot be asked here";
    return hearing->host->deaf_until_ms > period.from_ms ? "the job launches too many programs to follow"
                                                         : NULL;
}

struct sight sight_of(const struct hearing *hearing, struct period period)
{
    const struct traced *traced = &hearing->recording->traced;
    struct sight sight = {.busy_percent = -1, .why_not = why_not_asked(hearing, period)};
    double all = 0, busy = 0, missed = 0;

    FOREACH_SAMPLE(at, hearing, period) {
        all += hearing->host->samples[at].ms;
        busy += hearing->moments[at].is_busy ? hearing->host->samples[at].ms : 0;
        missed += (double)missed_ms(hearing, at);
    }
    if (!hearing->is_blind && percent_of(missed, all) > HEALTHY_PERCENT) {
        sight.missed_percent = percent_of(missed, all);
        if (!sight.why_not)
            sight.why_not = "short programs run unseen while another thread has the GIL";
    }
    sight.is_seen = !sight.why_not && all > 0;
    if (sight.is_seen)
        sight.busy_percent = percent_of(busy, all);
    else if (traced->doubted_ms || (sight.missed_percent > 0 && traced->at_ms > period.from_ms))
        sight.busy_percent = traced->busy_percent;
    return sight;
}

struct words words_on_unseen(const struct hearing *hearing, struct sight sight)
{
    if (sight.busy_percent >= 0)
        return words_of("in a trace the devices were busy for %.0f%% of the time", sight.busy_percent);
    return words_of("whether the devices %s work is not known, since %s", hearing->is_live ? "have" : "had",
                    sight.why_not ? sight.why_not : "nothing was sampled");
}

bool evaluation_is_mixed_in(const struct hearing *hearing)
{
    double mixed_ms = 0;
    bool has_evaluation = false;

    for (size_t i = 0; i < hearing->host->program_count; i++)
        has_evaluation |= hearing->program_calls[i] && hearing->program_calls[i]->is_evaluation;
    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        mixed_ms += hearing->host->samples[at].is_mixed ? hearing->host->samples[at].ms : 0;
    }
    return has_evaluation && percent_of(mixed_ms, period_ms(hearing->loop.period)) > HEALTHY_PERCENT;
}

void notes_add_unseen(const struct hearing *hearing, struct period period, json_t *notes)
{
    const double missed = sight_of(hearing, period).missed_percent;

    if (hearing->recording->traced.doubted_ms)
        warning_add(notes, "devices_unseen",
                    "A trace contradicted what the samples said of the devices, so how busy they are is the "
                    "trace's figure, and compute is the time in which the job waits for them.");
    else if (missed > 0)
        warning_add(
            notes, "devices_unseen",
            "Short programs run unseen while another thread has the GIL, so compute is the least that "
            "it can be. For up to %.0f%% of the loop's time, they may have run during a wait for the GIL.",
            missed);
    if (evaluation_is_mixed_in(hearing))
        warning_add(
            notes, "programs_mixed",
            "Steps and other programs were queued together, so compute is the time of both. They are told "
            "apart once the step returns a scalar that is not donated, such as its loss.");
}
