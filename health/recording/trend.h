/* Whether an amount of memory keeps rising. It is looked at over 15 seconds, a minute, and so on up to four
 * hours, by the least that was in use in each part of that time: what comes and goes does not count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TREND_SCALES = 6,
    TREND_POINTS = 6
};

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_HOST,
    MEMORY_KIND_COUNT
};

struct level {
    int64_t at_ms, bytes;
};

/* Starts as {0}. */
struct trend {
    struct trend_scale {
        struct level points[TREND_POINTS]; /* the newest last */
        int64_t count;
    } scales[TREND_SCALES];
    int64_t excused_bytes; /* which the points leave out */
    bool excusing;

    /* The latest steady rise, by a twentieth and by more than a healthy job's pools grow. */
    struct rise {
        struct level from, to;
        bool lasts;
    } rise;
};

void trend_add(struct trend *trend, enum memory_kind kind, struct level level);

/* What the amount changes by from the last reading to the next does not count. */
void trend_excuse(struct trend *trend);

/* In bytes a millisecond. */
double rise_rate(const struct rise *rise);
