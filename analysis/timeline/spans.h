/* Stretches of time, in picoseconds on one process's clock, and lists of them in bounded memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include "core/base/words.h"

#define PS_PER_MS 1e9
#define DURATION_PS(ps) DURATION((ps) / PS_PER_MS)

static inline json_t *json_ps_as_ms(double ps)
{
    return json_ms(ps / PS_PER_MS);
}

struct interval {
    int64_t start, end;
};

static inline int64_t interval_length(struct interval time)
{
    return time.end - time.start;
}

/* The common part, which is empty and not negative if there is none. */
static inline struct interval interval_overlap(struct interval a, struct interval b)
{
    const int64_t start = MAX(a.start, b.start), end = MIN(a.end, b.end);

    return (struct interval){start, MAX(start, end)};
}

static inline struct interval interval_hull(struct interval a, struct interval b)
{
    return (struct interval){MIN(a.start, b.start), MAX(a.end, b.end)};
}

/* The owner of a list says what the two numbers are. */
struct span {
    struct interval time;
    uint32_t what, number;
};

/* Starts as {0}. */
struct spans {
    struct span *all;
    size_t count;
    bool overflowed;
    int64_t shortest; /* for spans_add_long() */
};

#define SPANS_MAX (1 << 17)

/* Keeps the first so many. */
void spans_add(struct spans *spans, struct span span, size_t limit);

/* Keeps the longest SPANS_MAX or fewer, so that whatever holds a kept span is kept too. */
void spans_add_long(struct spans *spans, struct span span);

/* By start, and an outer span before those inside it. */
void spans_sort(struct spans *spans);

/* The place of the first span that starts at this time or later, in a sorted list. */
size_t spans_from(const struct spans *spans, int64_t time);
void spans_clear(struct spans *spans);

/* The value below which this share of the values lie, interpolated; 0 if there are none. It reorders them. */
double quantile(double *values, size_t count, double share);
