/* How much of its time a device is busy: the union of intervals that come in any order.
 *
 * It is exact for up to 65,536 separate intervals. Beyond that, so that memory stays fixed, it tests at
 * least 16 million evenly spaced instants, which is right to about 0.01 of a percentage point. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct interval {
    int64_t start, end;
};

/* Starts as {0}. */
struct busy {
    bool any;
    struct interval span;
    struct interval *batch;
    size_t count;
    bool unsorted;
    uint64_t *bits; /* a ring: one bit for each multiple of 2^shift */
    unsigned shift;
    struct interval painted;
};

void busy_add(struct busy *busy, struct interval interval);

/* The union's share of the time from the first start to the last end. */
double busy_percent(struct busy *busy);
void busy_clear(struct busy *busy);
