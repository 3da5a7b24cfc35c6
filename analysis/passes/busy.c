#include "analysis/passes/busy.h"

#include <stdlib.h>
#include <sys/param.h>

#include "core/base/memory.h"

enum {
    BATCH_SIZE = 1 << 16,
    WORD_COUNT = 1 << 19,
};

static int by_start(const void *a, const void *b)
{
    const struct interval *x = a, *y = b;

    return (x->start > y->start) - (x->start < y->start);
}

/* Leaves the batch in order, with no overlaps. */
static void tidy(struct busy *busy)
{
    size_t last = 0;

    if (!busy->unsorted)
        return;
    qsort(busy->batch, busy->count, sizeof *busy->batch, by_start);
    for (size_t i = 1; i < busy->count; i++) {
        if (busy->batch[i].start <= busy->batch[last].end)
            busy->batch[last].end = MAX(busy->batch[last].end, busy->batch[i].end);
        else
            busy->batch[++last] = busy->batch[i];
    }
    busy->count = last + 1;
    busy->unsorted = false;
}

/* The number of the first tested instant that is not before a time. */
static int64_t instant_at(int64_t time, unsigned shift)
{
    return -(-time >> shift);
}

static bool ring_holds(struct interval span, unsigned shift)
{
    return (instant_at(span.end, shift) >> 6) - (instant_at(span.start, shift) >> 6) < WORD_COUNT;
}

static uint64_t *word_at(uint64_t *bits, int64_t word)
{
    return &bits[word & (WORD_COUNT - 1)];
}

static uint64_t even_bits(uint64_t word)
{
    word &= 0x5555555555555555;
    word = (word | word >> 1) & 0x3333333333333333;
    word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0F;
    word = (word | word >> 4) & 0x00FF00FF00FF00FF;
    word = (word | word >> 8) & 0x0000FFFF0000FFFF;
    return (word | word >> 16) & 0xFFFFFFFF;
}

/* Forgets every second instant, so that the ring covers twice the time. Two rings are the peak of a
 * summary's memory; the trims keep freed blocks from adding to it. */
static void coarsen(struct busy *busy)
{
    memory_trim();

    uint64_t *bits = memory_new(WORD_COUNT, sizeof *bits);
    const int64_t last = instant_at(busy->painted.end, busy->shift) >> 6;

    for (int64_t word = instant_at(busy->painted.start, busy->shift) >> 6; word <= last; word++)
        *word_at(bits, word >> 1) |= even_bits(*word_at(busy->bits, word)) << (word & 1) * 32;
    free(busy->bits);
    memory_trim();
    busy->bits = bits;
    busy->shift++;
}

static void paint(struct busy *busy, struct interval interval)
{
    const int64_t end = instant_at(interval.end, busy->shift);

    for (int64_t at = instant_at(interval.start, busy->shift), count; at < end; at += count) {
        count = MIN(end - at, 64 - (at & 63));
        *word_at(busy->bits, at >> 6) |= UINT64_MAX >> (64 - count) << (at & 63);
    }
}

static void paint_batch(struct busy *busy)
{
    while (!ring_holds(busy->span, busy->shift)) {
        if (busy->bits)
            coarsen(busy);
        else
            busy->shift++;
    }
    if (!busy->bits)
        busy->bits = memory_new(WORD_COUNT, sizeof *busy->bits);
    tidy(busy);
    for (size_t i = 0; i < busy->count; i++)
        paint(busy, busy->batch[i]);
    busy->painted = busy->span;
    busy->count = 0;
}

void busy_add(struct busy *busy, struct interval interval)
{
    if (!busy->any) {
        busy->any = true;
        busy->span = interval;
        busy->batch = memory_resize(NULL, BATCH_SIZE, sizeof *busy->batch);
    }
    busy->span = (struct interval){MIN(busy->span.start, interval.start), MAX(busy->span.end, interval.end)};
    if (busy->count > 0) {
        struct interval *last = &busy->batch[busy->count - 1];

        if (interval.start >= last->start && interval.start <= last->end) {
            last->end = MAX(last->end, interval.end);
            return;
        }
        busy->unsorted |= interval.start < last->start;
    }
    if (busy->count == BATCH_SIZE)
        paint_batch(busy);
    busy->batch[busy->count++] = interval;
}

double busy_percent(struct busy *busy)
{
    const int64_t span = busy->span.end - busy->span.start;
    int64_t covered = 0;

    if (busy->bits) {
        paint_batch(busy);
        for (size_t i = 0; i < WORD_COUNT; i++)
            covered += __builtin_popcountll(busy->bits[i]);
        covered = MIN(covered << busy->shift, span);
    }
    tidy(busy);
    for (size_t i = 0; i < busy->count; i++)
        covered += busy->batch[i].end - busy->batch[i].start;
    return span > 0 ? 100 * (double)covered / (double)span : 0;
}

void busy_clear(struct busy *busy)
{
    free(busy->batch);
    free(busy->bits);
    *busy = (struct busy){0};
}
