#include "health/pace.h"

#include <math.h>
#include <sys/param.h>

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
    stretch->long_steps += weight * more->long_steps;
    stretch->long_lost_ms += weight * more->long_lost_ms;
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
    profile_add(&pace->open.stretch.time, time, 1);
}

void pace_add_pause(struct pace *pace, const struct long_steps *steps, int64_t ended_ms,
                    const struct profile *spent, const struct profile *usual)
{
    const bool is_in_closed =
        pace->closed.stretch.steps > 0 && ended_ms <= pace->closed.stretch.ended_ms + JITTER_MS;
    struct unjudged *its = is_in_closed ? &pace->closed : &pace->open;

    pace->between_pauses_ms = steps->usual_ms;
    if (!is_in_closed && ended_ms <= pace->judged_ms + JITTER_MS)
        return;
    profile_add(&its->pauses, spent, 1);
    profile_add(&its->pauses, usual, -1);
    its->stretch.long_steps += (double)steps->count;
    its->stretch.long_lost_ms += steps->lost_ms;
}

void pace_skip(struct pace *pace, int64_t until_ms)
{
    pace->judged_ms = until_ms;
    pace->open = (struct unjudged){0};
}

/* Where most steps are long ones, they are the pace and no pauses in it. */
static struct stretch without_pauses(const struct pace *pace, const struct unjudged *unjudged)
{
    struct stretch stretch = unjudged->stretch;

    if (stretch.long_steps == 0 || 2 * stretch.long_steps >= stretch.steps)
        return stretch;
    /* One event can tell of long steps in two stretches, so it may take more than this one has had. */
    stretch.ms =
        fmax(stretch.ms - unjudged->pauses.ms, fmin(stretch.ms, stretch.steps * pace->between_pauses_ms));
    stretch.long_steps = stretch.long_lost_ms = 0;
    profile_add(&stretch.time, &unjudged->pauses, -1);
    return stretch;
}

/* A job whose pace has always swung must go beyond its swings. */
static bool is_slow(const struct pace *pace, const struct stretch *stretch)
{
    const double usual_ms = pace_usual_ms(pace);
    const double factor = pace->slow_stretches > 0 ? RECOVERED_FACTOR : SLOW_FACTOR;
    const double limit_ms = fmax(fmax(factor * usual_ms, 1.2 * pace->peak_ms), usual_ms + LEAST_SLOWDOWN_MS);

    return usual_ms > 0 && stretch->ms > stretch->steps * limit_ms;
}

bool pace_seems_slow(const struct pace *pace)
{
    const struct stretch latest = without_pauses(pace, &pace->closed);

    return pace->slow_stretches > 0 || is_slow(pace, &latest);
}

/* A slowdown begins within its first stretch. The pace of the second tells how many of the first one's steps
 * came before it, which can be hundreds. */
static void drop_usual_steps(struct stretch *first, double usual_ms, double slow_ms)
{
    const double slow_steps = (first->ms - first->steps * usual_ms) / (slow_ms - usual_ms);
    const double usual_steps = fmax(first->steps - fmax(slow_steps, first->long_steps), 0);

    first->steps -= usual_steps;
    first->ms -= usual_steps * usual_ms;
}

static enum pace_news judge(struct pace *pace, const struct stretch *stretch, bool had_pauses)
{
    const bool was_slow = pace->slow_stretches > 0;

    if (stretch->ms <= 0)
        return PACE_NO_NEWS;
    if (!is_slow(pace, stretch)) {
        /* The stretch in which a slowdown ends still has some of it, and pauses are only roughly taken out.
         */
        if (!was_slow && (!had_pauses || pace->usual.steps == 0))
            learn(pace, stretch);
        end_slowdown(pace);
        return was_slow ? PACE_USUAL : PACE_NO_NEWS;
    }
    pace->slow_ms = stretch->ms / stretch->steps;
    if (pace->slow_stretches == 1)
        drop_usual_steps(&pace->slow, pace_usual_ms(pace), pace->slow_ms);
    pace->slow.time = profile_scaled(&pace->slow.time, fmin(pace->slow.time.ms, stretch->time.ms));
    stretch_add(&pace->slow, stretch, 1);
    pace->slow_stretches++;
    if (stretch->ended_ms - pace->slow.began_ms < NEW_USUAL_MS)
        return PACE_SLOW;
    pace_accept(pace);
    return PACE_USUAL;
}

enum pace_news pace_add_steps(struct pace *pace, int64_t steps, double ms, int64_t began_ms, int64_t ended_ms)
{
    const struct stretch closed = without_pauses(pace, &pace->closed), *open = &pace->open.stretch;
    enum pace_news news = PACE_NO_NEWS;

    stretch_add(&pace->open.stretch, &(struct stretch){began_ms, ended_ms, (double)steps, ms}, 1);
    if (closed.steps > 0 && ended_ms >= closed.ended_ms + STRETCH_MS) {
        pace->judged_ms = MAX(pace->judged_ms, closed.ended_ms);
        news = judge(pace, &closed, pace->closed.stretch.long_steps > 0);
        pace->closed = (struct unjudged){0};
    }
    if (pace->closed.stretch.steps == 0 && open->steps >= STRETCH_STEPS &&
        ended_ms >= open->began_ms + STRETCH_MS) {
        pace->closed = pace->open;
        pace->open = (struct unjudged){0};
    }
    return news;
}

struct cause pace_find_cause(const struct pace *pace)
{
    const struct profile spent = profile_scaled(&pace->slow.time, pace->slow_ms);
    const struct profile usual = profile_scaled(&pace->usual.time, pace_usual_ms(pace));

    return cause_find(&spent, &usual);
}
