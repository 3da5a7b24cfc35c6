#include "capture/engine/statistics.h"

const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS] = {5,    10,    25,    100,    250,   1000,
                                                       2500, 10000, 30000, 120000, 600000};

void histogram_observe(struct histogram *histogram, int64_t duration_ms)
{
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->up_to[i] += duration_ms <= histogram_bounds_ms[i];
    histogram->count++;
    histogram->sum_ms += duration_ms;
}

void statistics_count_ending(struct statistics *statistics, const struct trace *trace, int64_t collect_ms)
{
    statistics->endings++;
    statistics->ended[trace->state][trace->source]++;
    statistics->bytes += (uint64_t)trace->files.bytes;
    if (trace->state == TRACE_SUCCEEDED && collect_ms >= 0)
        histogram_observe(&statistics->time_to_collect, collect_ms);
}
