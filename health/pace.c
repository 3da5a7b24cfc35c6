#include "health/pace.h"

#include <math.h>

#include "core/base/clock.h"

enum {
    STRETCH_STEPS = 4,
    STRETCH_MS = 900,
    MEMORY_STEPS = 200,
    JITTER_MS = 100, /* between the times that two messages give one moment */
};

/* What is usual rests on about this long, or on MEMORY_STEPS if they take longer. */
#define MEMORY_MS (3 * MINUTE_MS)
#define NEW_USUAL_MS (30 * MINUTE_MS)

#define SLOW_FACTOR 1.5
#define RECOVERED_FACTOR 1.25

/* Steps that only dispatch work take microseconds, and their jitter is no slowdown. */
#define LEAST_SLOWDOWN_MS 1.0

static void stretch_add(struct stretch *stretch, const struct stretch *more, double weight)
{
    stretch->began_ms = stretch->steps > 0 ? stretch->began_ms : more->began_ms;
    stretch->ended_ms = more->ended_ms;
    stretch->steps += weight * more->steps;
    stretch->ms += weight * more->ms;
    stretch->reported_steps += weight * more->reported_steps;
    stretch->reported_lost_ms += weight * more->reported_lost_ms;
    profile_add(&stretch->time, &more->time, weight);
}

double pace_usual_ms(const struct pace *pace)
{
    return pace->usual.steps > 0 ? pace->usual.ms / pace->usual.steps : 0;
}

static void learn(struct pace *pace, const struct stretch *stretch)
{
    const double kept = exp(
        -fmin((double)(stretch->ended_ms - stretch->began_ms) / MEMORY_MS, stretch->steps / MEMORY_STEPS));
    struct stretch usual = {0};

    stretch_add(&usual, &pace->usual, kept);
    stretch_add(&usual, stretch, 1);
    pace->usual = usual;
    pace->peak_ms =
        fmax(stretch->ms / stretch->steps, kept * pace->peak_ms + (1 - kept) * pace_usual_ms(pace));
}

static void end_slowdown(struct pace *pace)
{
    pace->slow = (struct stretch){0};
    pace->slow_stretches = 0;
}

void pace_accept(struct pace *pace)
{
    pace->usual = (struct stretch){0};
    learn(pace, &pace->slow);
    end_slowdown(pace);
}

void pace_add_time(struct pace *pace, const struct profile *time)
{
    profile_add(&pace->open.time, time, 1);
}

void pace_skip(struct pace *pace, int64_t until_ms)
{
    pace->closed_ms = until_ms;
    pace->open = (struct stretch){0};
    pace->pauses = (struct profile){0};
}

/* One event can tell of long steps in two stretches, so it may take more than this one has had. */
static void remove_pauses(const struct pace *pace, struct stretch *stretch, const struct profile *pauses)
{
    stretch->ms = fmax(stretch->ms - pauses->ms, fmin(stretch->ms, stretch->steps * pace->between_pauses_ms));
    profile_add(&stretch->time, pauses, -1);
}

/* Where most steps are long ones, they are the pace and no pauses in it. */
static struct stretch close_stretch(struct pace *pace)
{
    struct stretch stretch = pace->open;

    if (stretch.reported_steps > 0 && 2 * stretch.reported_steps < stretch.steps) {
        remove_pauses(pace, &stretch, &pace->pauses);
        stretch.reported_steps = stretch.reported_lost_ms = 0;
    }
    pace_skip(pace, stretch.ended_ms);
    return stretch;
}

/* A job whose pace has always swung must go beyond its swings. */
static bool is_slow(const struct pace *pace, const struct stretch *stretch)
{
    const double usual_ms = pace_usual_ms(pace);
    const double factor = pace->slow_stretches > 0 ? RECOVERED_FACTOR : SLOW_FACTOR;

    return usual_ms > 0 && stretch->ms / stretch->steps > fmax(fmax(factor * usual_ms, 1.2 * pace->peak_ms),
                                                               usual_ms + LEAST_SLOWDOWN_MS);
}

/* The agent tells of a long step up to a second after its end, when its stretch may have been judged. */
static enum pace_news take_back(struct pace *pace, const struct long_steps *steps,
                                const struct profile *excess)
{
    struct stretch *slow = &pace->slow;

    if (pace->slow_stretches == 0)
        return PACE_NO_NEWS;
    if (2 * (double)steps->count >= slow->steps / pace->slow_stretches) {
        slow->reported_steps += (double)steps->count;
        slow->reported_lost_ms += steps->lost_ms;
        return PACE_NO_NEWS;
    }
    remove_pauses(pace, slow, excess);
    if (is_slow(pace, slow))
        return PACE_NO_NEWS;
    end_slowdown(pace);
    return PACE_USUAL;
}

enum pace_news pace_add_pause(struct pace *pace, const struct long_steps *steps, int64_t ended_ms,
                              const struct profile *spent, const struct profile *usual)
{
    struct profile excess = *spent;

    profile_add(&excess, usual, -1);
    pace->between_pauses_ms = steps->usual_ms;
    if (ended_ms <= pace->closed_ms + JITTER_MS)
        return take_back(pace, steps, &excess);
    profile_add(&pace->pauses, &excess, 1);
    pace->open.reported_steps += (double)steps->count;
    pace->open.reported_lost_ms += steps->lost_ms;
    return PACE_NO_NEWS;
}

enum pace_news pace_add_steps(struct pace *pace, int64_t steps, double ms, int64_t began_ms, int64_t ended_ms)
{
    stretch_add(&pace->open, &(struct stretch){began_ms, ended_ms, (double)steps, ms}, 1);
    if (pace->open.steps < STRETCH_STEPS || ended_ms - pace->open.began_ms < STRETCH_MS)
        return PACE_NO_NEWS;

    const struct stretch stretch = close_stretch(pace);
    const bool was_slow = pace->slow_stretches > 0;

    if (stretch.ms <= 0)
        return PACE_NO_NEWS;
    if (!is_slow(pace, &stretch)) {
        /* The stretch in which a slowdown ends still has some of it. */
        if (!was_slow)
            learn(pace, &stretch);
        end_slowdown(pace);
        return was_slow ? PACE_USUAL : PACE_NO_NEWS;
    }
    stretch_add(&pace->slow, &stretch, 1);
    pace->slow_stretches++;
    pace->slow_ms = stretch.ms / stretch.steps;
    if (ended_ms - pace->slow.began_ms < NEW_USUAL_MS)
        return PACE_SLOW;
    pace_accept(pace);
    return PACE_USUAL;
}

struct cause pace_find_cause(const struct pace *pace, const struct stretch *stretch)
{
    const struct profile spent = profile_scaled(&stretch->time, stretch->ms);
    const struct profile usual = profile_scaled(&pace->usual.time, stretch->steps * pace_usual_ms(pace));

    return cause_find(&spent, &usual);
}
