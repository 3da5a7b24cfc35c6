#include "analysis/timeline/spans.h"

#include "core/base/table.h"

void spans_add(struct spans *spans, struct span span, size_t limit)
{
    if (spans->count < limit)
        APPEND(spans->all, spans->count) = span;
    else
        spans->overflowed = true;
}

/* The sample's odd stride keeps it out of step with a loop's pattern. */
static void drop_shorter_half(struct spans *spans)
{
    double sample[255];
    size_t kept = 0;

    for (size_t i = 0; i < COUNT(sample); i++)
        sample[i] = (double)interval_length(spans->all[i * 509 % spans->count].time);

    const double median = quantile(sample, COUNT(sample), 0.5);

    spans->shortest = (int64_t)(median * 1.001) + 1;
    for (size_t i = 0; i < spans->count; i++)
        if (interval_length(spans->all[i].time) >= spans->shortest)
            spans->all[kept++] = spans->all[i];
    spans->count = kept;
    spans->overflowed = true;
}

void spans_add_long(struct spans *spans, struct span span)
{
    if (spans->count == SPANS_MAX)
        drop_shorter_half(spans);
    if (interval_length(span.time) >= spans->shortest)
        APPEND(spans->all, spans->count) = span;
}

static int outer_first(const void *a, const void *b)
{
    const struct span *x = a, *y = b;

    if (x->time.start != y->time.start)
        return ORDER(x->time.start, y->time.start);
    return x->time.end != y->time.end ? ORDER(y->time.end, x->time.end) : ORDER(x->number, y->number);
}

/* Profilers sort their lines, but the format does not promise it. */
void spans_sort(struct spans *spans)
{
    for (size_t i = 1; i < spans->count; i++) {
        if (outer_first(&spans->all[i - 1], &spans->all[i]) > 0) {
            SORT(spans->all, spans->count, outer_first);
            return;
        }
    }
}

size_t spans_from(const struct spans *spans, int64_t time)
{
    size_t low = 0, high = spans->count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (spans->all[middle].time.start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void spans_clear(struct spans *spans)
{
    free(spans->all);
    *spans = (struct spans){0};
}

/* Quickselect: afterwards no value before this place is larger than the one at it, and none after is smaller.
 */
static void put_in_place(double *values, size_t count, ptrdiff_t place)
{
    uint64_t seed = count;

    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        seed = seed * 6364136223846793005 + 1442695040888963407;

        const double pivot = values[low + (ptrdiff_t)(seed >> 33) % (high - low + 1)];
        ptrdiff_t left = low, right = high;

        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                const double swapped = values[left];

                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        low = place >= left ? left : place > right ? place : low;
        high = place <= right ? right : place < left ? place : high;
    }
}

double quantile(double *values, size_t count, double share)
{
    if (count == 0)
        return 0;

    const double rank = share * (double)(count - 1);
    const size_t below = (size_t)rank;

    put_in_place(values, count, (ptrdiff_t)below);

    double next = values[count - 1];

    for (size_t i = below + 1; i < count; i++)
        next = MIN(next, values[i]);
    return values[below] + (rank - (double)below) * (next - values[below]);
}
