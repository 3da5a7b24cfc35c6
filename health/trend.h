/* Whether an amount of memory keeps rising. It is looked at over 15 seconds, a minute, and so on up to four
 * hours, by the least that was in use in each part of that time: what comes and goes does not count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TREND_SCALES = 6,
    TREND_POINTS = 6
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
};

/* False if the reading came too soon after the last to be kept. */
bool trend_add(struct trend *trend, struct level level);

/* What the amount changes by from the last reading to the next does not count. */
void trend_excuse(struct trend *trend);

/* Whether it has risen steadily, by least_bytes and a twentieth of its size, and from where. */
bool trend_is_rising(const struct trend *trend, int64_t least_bytes, struct level *from);
