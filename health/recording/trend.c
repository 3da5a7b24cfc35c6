#include "health/recording/trend.h"

#include <string.h>
#include <sys/param.h>

enum {
    INTERVAL_MS = 2000,
    LEVEL_MS = 10000,
    POINTS_TO_ONE = 4, /* on the next scale */
    LAST = TREND_POINTS - 1,
};

/* Python's heap and the allocator's pools grow in a healthy job too. */
static const int64_t least_growth[MEMORY_KIND_COUNT] = {[MEMORY_DEVICE] = 32000000, [MEMORY_HOST] = 64000000};

static struct level lowest_of_latest(const struct trend_scale *scale)
{
    struct level lowest = scale->points[LAST];

    for (int i = 1; i < POINTS_TO_ONE; i++)
        lowest = scale->points[LAST - i].bytes < lowest.bytes ? scale->points[LAST - i] : lowest;
    return lowest;
}

static bool add_point(struct trend *trend, struct level level)
{
    if (trend->scales[0].count > 0 && level.at_ms < trend->scales[0].points[LAST].at_ms + INTERVAL_MS)
        return false;
    if (trend->excusing && trend->scales[0].count > 0)
        trend->excused_bytes = level.bytes - trend->scales[0].points[LAST].bytes;
    trend->excusing = false;
    level.bytes -= trend->excused_bytes;
    for (struct trend_scale *scale = trend->scales; scale < trend->scales + TREND_SCALES; scale++) {
        memmove(scale->points, scale->points + 1, LAST * sizeof *scale->points);
        scale->points[LAST] = level;
        if (++scale->count % POINTS_TO_ONE != 0)
            break;
        level = lowest_of_latest(scale);
    }
    return true;
}

void trend_excuse(struct trend *trend)
{
    trend->excusing = true;
}

/* Each part must add a third of its due, so that one jump, or a rise that levels off, is no trend. */
static bool rises(const struct trend_scale *scale, int64_t least_bytes)
{
    const int64_t total = scale->points[LAST].bytes - scale->points[0].bytes;

    if (scale->count < TREND_POINTS || total < MAX(least_bytes, scale->points[0].bytes / 20))
        return false;
    for (int i = 0; i < LAST; i++)
        if (scale->points[i + 1].bytes - scale->points[i].bytes < total / LAST / 3)
            return false;
    return true;
}

/* A coarse scale lags, so what is in use now must bear it out. */
static bool goes_on(const struct trend_scale *scale, struct level now)
{
    const struct level first = scale->points[0], last = scale->points[LAST];

    return 3 * (double)(now.bytes - last.bytes) * (double)(last.at_ms - first.at_ms) >=
           (double)(last.bytes - first.bytes) * (double)(now.at_ms - last.at_ms);
}

static bool is_rising(const struct trend *trend, int64_t least_bytes, struct level *from)
{
    const struct level now = trend->scales[0].points[LAST];

    for (const struct trend_scale *scale = trend->scales; scale < trend->scales + TREND_SCALES; scale++) {
        if (rises(scale, least_bytes) && goes_on(scale, now)) {
            *from = (struct level){scale->points[0].at_ms, scale->points[0].bytes + trend->excused_bytes};
            return true;
        }
    }
    return false;
}

double rise_rate(const struct rise *rise)
{
    return (double)(rise->to.bytes - rise->from.bytes) / (double)MAX(rise->to.at_ms - rise->from.at_ms, 1);
}

/* A rise is over once memory has stopped growing, and not as soon as it grows less evenly. */
static bool has_levelled_off(const struct rise *rise, struct level now)
{
    return (double)(now.bytes - rise->to.bytes) <
               rise_rate(rise) * (double)(now.at_ms - rise->to.at_ms) / 4 &&
           now.at_ms >= rise->to.at_ms + LEVEL_MS;
}

void trend_add(struct trend *trend, enum memory_kind kind, struct level level)
{
    struct rise *rise = &trend->rise;
    struct level from;

    if (!add_point(trend, level))
        return;
    if (is_rising(trend, least_growth[kind], &from))
        *rise = (struct rise){rise->lasts ? rise->from : from, level, true};
    else if (rise->lasts && has_levelled_off(rise, level))
        rise->lasts = false;
}
