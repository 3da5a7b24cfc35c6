/* What the engine has counted since it started. */
#pragma once

#include "core/model/trace.h"

/* Why an automatic trace was not taken. */
enum skip {
    SKIP_NONE,
    SKIP_RESOLVED,
    SKIP_TEST,
    SKIP_REPEAT,
    SKIP_COOLDOWN,
    SKIP_AUTO_LIMIT,
    SKIP_TARGET_BUSY,
    SKIP_UNKNOWN_TARGET,
    SKIP_TARGET_UNREACHABLE,
    SKIP_REFUSED,
    SKIP_COUNT,
};

enum {
    HISTOGRAM_BOUNDS = 11
};

struct histogram {
    uint64_t up_to[HISTOGRAM_BOUNDS], count;
    int64_t sum_ms;
};

struct metrics {
    uint64_t ended[TRACE_STATE_COUNT][SOURCE_COUNT], endings, bytes, skipped[SKIP_COUNT];
    struct histogram time_to_start, time_to_collect;
};

struct engine;

const char *skip_name(enum skip skip);
void metrics_observe(struct histogram *histogram, int64_t duration_ms);

/* collect_ms is -1 if it is not known. */
void metrics_count_ending(struct metrics *metrics, const struct trace *trace, int64_t collect_ms);

/* In Prometheus' text format, to free(). */
char *metrics_render(const struct engine *engine);
