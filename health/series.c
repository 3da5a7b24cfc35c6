#include "health/series.h"

#include <math.h>

#include "core/base/clock.h"

enum {
    POINT_MS = 1900 /* just under two of the shortest polls */
};

void series_note_long_step(struct series *series, double ms)
{
    series->longest_ms = fmax(series->longest_ms, ms);
}

void series_add(struct series *series, int64_t steps, double ms, int64_t ended_ms)
{
    struct series_point *point = &series->ring[(series->count - 1) % SERIES_POINTS];

    if (series->count == 0 || ended_ms - point->began_ms >= POINT_MS) {
        point = &series->ring[series->count++ % SERIES_POINTS];
        *point = (struct series_point){ended_ms};
    }
    point->ended_ms = ended_ms;
    point->steps += steps;
    point->ms += ms;
    point->longest_ms = fmax(point->longest_ms, fmax(series->longest_ms, ms / (double)steps));
    series->longest_ms = 0;
}

json_t *series_to_json(const struct series *series)
{
    const int64_t wall_offset_ms = clock_wall_ms() - clock_now_ms();
    json_t *points = json_array();

    for (size_t i = series->count > SERIES_POINTS ? series->count - SERIES_POINTS : 0; i < series->count;
         i++) {
        const struct series_point *point = &series->ring[i % SERIES_POINTS];

        json_array_append_new(points,
                              json_pack("{so sI sf sf}", "at", time_to_json(point->ended_ms + wall_offset_ms),
                                        "steps", (json_int_t)point->steps, "ms",
                                        round(1000 * point->ms / (double)point->steps) / 1000, "max_ms",
                                        round(1000 * point->longest_ms) / 1000));
    }
    return points;
}
