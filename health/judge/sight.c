/* How busy the devices are, and what is said where the samples cannot tell. */
#include "health/judge/hearing.h"

/* For so long Python lets a thread keep the GIL while others want it. */
#define SWITCH_MS 5

static double percent_of_samples(const struct hearing *hearing, struct period period, double part_ms)
{
    double seen_ms = 0;

    FOREACH_SAMPLE(at, hearing, period) {
        seen_ms += hearing->host->samples[at].ms;
    }
    return seen_ms > 0 ? percent_of(part_ms, seen_ms) : -1;
}

static double sampled_busy_percent(const struct hearing *hearing, struct period period)
{
    double ms[HEADING_COUNT];

    return percent_of_samples(hearing, period, moments_add_up(hearing, period, ms));
}

/* A program may begin and end while another thread has the GIL, without which no sample can be taken. This
 * is the most that the samples may have missed so. */
static double missed_percent(const struct hearing *hearing, struct period period)
{
    const struct program *main = hearing->loop.main;
    double missed_ms = 0;

    FOREACH_SAMPLE(at, hearing, period) {
        const struct sample *sample = &hearing->host->samples[at];

        if (!main || activity_of(sample) != ACTIVITY_GIL || hearing->moments[at].is_busy)
            continue;

        const int64_t launches =
            program_count_at(main, sample->end_ms) - program_count_at(main, sample->end_ms - sample->ms);

        missed_ms += (double)MIN(sample->ms, SWITCH_MS * launches);
    }
    return missed_ms > 0 ? percent_of_samples(hearing, period, missed_ms) : 0;
}

const char *why_unseen(const struct hearing *hearing, struct period period)
{
    if (hearing->recording->traced.doubted_ms)
        return "a trace contradicted the samples";
    if (hearing->host->off[OFF_RECORDER])
        return "the recorder is off";
    if (hearing->is_blind)
        return text_equal(hearing->host->platform, "pathways") ? "asking could block a Pathways job"
                                                               : "the devices cannot be asked here";
    if (hearing->host->deaf_until_ms > period.from_ms)
        return "the job launches too many programs to follow";
    return missed_percent(hearing, period) > HEALTHY_PERCENT
               ? "short programs run unseen while another thread has the GIL"
               : NULL;
}

static bool is_told_by_trace(const struct hearing *hearing, struct period period)
{
    const struct traced *traced = &hearing->recording->traced;

    return traced->doubted_ms || (!hearing->is_blind && traced->at_ms > period.from_ms &&
                                  missed_percent(hearing, period) > HEALTHY_PERCENT);
}

double devices_busy_percent(const struct hearing *hearing, struct period period)
{
    if (is_told_by_trace(hearing, period))
        return hearing->recording->traced.busy_percent;
    return why_unseen(hearing, period) ? -1 : sampled_busy_percent(hearing, period);
}

struct words words_on_unseen(const struct hearing *hearing, struct period period)
{
    const char *why = why_unseen(hearing, period);

    if (is_told_by_trace(hearing, period))
        return words_of("in a trace the devices were busy for %.0f%% of the time",
                        hearing->recording->traced.busy_percent);
    return words_of("whether the devices %s work is not known, since %s", hearing->is_live ? "have" : "had",
                    why ? why : "nothing was sampled");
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
    const double missed = missed_percent(hearing, period);

    if (hearing->recording->traced.doubted_ms)
        warning_add(notes, "devices_unseen",
                    "A trace contradicted what the samples said of the devices, so how busy they are is the "
                    "trace's figure, and compute is the time in which the job waits for them.");
    else if (!hearing->is_blind && missed > HEALTHY_PERCENT)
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
