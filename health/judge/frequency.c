/* Whether every step makes a call, or only some do, going by the steps in which the samples see it. */
#include "health/judge/hearing.h"

#include <math.h>

#define LATE_MS 10

/* So many visits in a row keep a beat of three steps or more by chance about once in 18,000 times. */
#define BEAT_VISITS 10

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* A call under `if step % 10 == 0` may be too short to be seen twice, but it is seen only on that beat. */
static void follow_beat(struct beat *beat, int64_t step)
{
    if (step == beat->last_step)
        return;
    beat->steps = common_divisor(beat->steps, step - beat->last_step);
    if (beat->steps < 3)
        beat->steps = beat->in_a_row = 0;
    beat->in_a_row++;
    beat->kept += beat->in_a_row == BEAT_VISITS ? BEAT_VISITS : beat->in_a_row > BEAT_VISITS;
    beat->visits++;
    beat->last_step = step;
}

/* The steps between a mark and the one before take so long each. */
static double pace_before(const struct program *steps, size_t mark)
{
    if (mark == 0 || mark >= steps->mark_count)
        return INFINITY;
    return ms_per_launch(&steps->marks[mark - 1], &steps->marks[mark]);
}

/* The mark of a thinned sample's own step is gone. What is left is the pace of the steps around it, less
 * what a slow stretch of the run accounts for. */
static double guess_age_ms(const struct loop_found *loop, size_t next_mark)
{
    const double beside =
        fmin(pace_before(loop->steps, next_mark - 1), pace_before(loop->steps, next_mark + 1));

    return pace_before(loop->steps, next_mark) * fmin(loop->mean_ms / beside, 1);
}

void call_note_sample(const struct hearing *hearing, struct call *call, const struct sample *sample,
                      size_t next_mark)
{
    const struct program *steps = hearing->loop.steps;
    const struct mark *step = &steps->marks[next_mark ? next_mark - 1 : 0],
                      *next = next_mark < steps->mark_count ? &steps->marks[next_mark] : NULL;
    const bool is_thinned = sample->end_ms <= hearing->host->thinned_until_ms;
    struct sighted *sighted = step->count <= 1 ? &call->first_step
                              : is_thinned     ? &call->thinned
                                               : &call->later;
    double age_ms = (double)MAX(sample->end_ms - step->at_ms - 1, 0);

    if (next && next->count > step->count + 1 && sighted == &call->thinned)
        age_ms = guess_age_ms(&hearing->loop, next_mark);
    else if (next && next->at_ms < sample->end_ms + LATE_MS)
        age_ms = 0; /* A sample may be finished late, and then tells of steps that began after its time. */
    else if (sighted == &call->later)
        follow_beat(&call->beat, step->count);
    sighted->ms += sample->ms;
    sighted->age_ms += sample->ms * age_ms;
    sighted->samples++;
    sighted->visits += call->last_visit != step->count;
    call->samples++;
    call->visits += call->last_visit != step->count;
    call->last_visit = step->count;
}

int64_t count_unthinned_steps(const struct hearing *hearing)
{
    return hearing->loop.count - loop_steps_at(&hearing->loop, hearing->host->thinned_until_ms);
}

static bool is_seen_for_long(const struct sighted *seen)
{
    return seen->samples >= 2 * seen->visits;
}

/* A call that every step makes cannot be older than a step, and is seen in most steps if it is seen for long.
 */
static bool is_too_long(const struct loop_found *loop, const struct sighted *seen, int64_t steps)
{
    return seen->samples > 0 && (is_seen_for_long(seen) ? 2 * seen->visits < steps
                                                        : seen->age_ms > 1.5 * loop->mean_ms * seen->ms);
}

/* In the first step any call can be long, as it compiles its operations. Thinned samples still show a pause,
 * though their ages are guesses, and each mark that is left counts as a step. */
bool call_is_too_long_for_every_step(const struct hearing *hearing, const struct call *call)
{
    const struct loop_found *loop = &hearing->loop;
    const int64_t thinned_until_ms = hearing->host->thinned_until_ms;
    const bool had_pauses = call->thinned.ms > call->later.ms && is_seen_for_long(&call->thinned);

    if (call->later.samples && !had_pauses)
        return is_too_long(loop, &call->later, count_unthinned_steps(hearing));
    if (call->thinned.samples)
        return is_too_long(loop, &call->thinned, (int64_t)program_mark_after(loop->steps, thinned_until_ms));
    return is_too_long(loop, &call->first_step, loop->count);
}

bool call_keeps_a_beat(const struct call *call)
{
    return 2 * call->beat.kept > call->beat.visits;
}
