/* What the engine has counted since it started. */
#pragma once

#include "core/model/trace.h"

enum {
    HISTOGRAM_BOUNDS = 11
};

extern const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t up_to[HISTOGRAM_BOUNDS], count;
    int64_t sum_ms;
};

struct statistics {
    size_t live[TRACE_STATE_COUNT];
    uint64_t ended[TRACE_STATE_COUNT][SOURCE_COUNT], endings, bytes;
    struct histogram time_to_start, time_to_collect;
};

void histogram_observe(struct histogram *histogram, int64_t duration_ms);

/* collect_ms is -1 if it is not known. */
void statistics_count_ending(struct statistics *statistics, const struct trace *trace, int64_t collect_ms);
