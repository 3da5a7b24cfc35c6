#include "analysis/passes/steps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"

enum {
    SAMPLE_SIZE = 1 << 14,
    DWARFED_RATIO = 4,
};

static void series_add(struct step_series *series, uint64_t index, int64_t duration_ps)
{
    if (index >> series->shift == STEPS_MAX_POINTS) {
        series->count /= 2;
        series->shift++;
        for (size_t i = 0; i < series->count; i++)
            series->points_ps[i] = MAX(series->points_ps[2 * i], series->points_ps[2 * i + 1]);
    }
    if (index >> series->shift == series->count)
        series->points_ps[series->count++] = 0;
    series->points_ps[series->count - 1] = MAX(series->points_ps[series->count - 1], duration_ps);
}

/* Stands in for a random number, so that one trace always gives one summary. */
static uint64_t scramble(uint64_t number)
{
    for (int round = 0; round < 2; round++) {
        number *= 0x9E3779B97F4A7C15;
        number ^= number >> 32;
    }
    return number;
}

void steps_add(struct steps *steps, int64_t duration_ps)
{
    if (!steps->sample)
        steps->sample = memory_resize(NULL, SAMPLE_SIZE, sizeof *steps->sample);
    series_add(&steps->series, steps->count, duration_ps);
    steps->count++;
    steps->total_ps += (double)duration_ps;
    steps->max_ps = MAX(steps->max_ps, duration_ps);

    const uint64_t place =
        steps->sample_count < SAMPLE_SIZE ? steps->sample_count++ : scramble(steps->count) % steps->count;

    if (place < SAMPLE_SIZE)
        steps->sample[place] = duration_ps;
}

static int ascending(const void *a, const void *b)
{
    const int64_t *x = a, *y = b;

    return (*x > *y) - (*x < *y);
}

double steps_quantile_ps(struct steps *steps, double share)
{
    const double rank = share * (double)(steps->sample_count - 1);
    const size_t below = (size_t)rank, above = MIN(below + 1, steps->sample_count - 1);

    qsort(steps->sample, steps->sample_count, sizeof *steps->sample, ascending);
    return (double)steps->sample[below] +
           (rank - (double)below) * (double)(steps->sample[above] - steps->sample[below]);
}

void steps_clear(struct steps *steps)
{
    free(steps->sample);
    *steps = (struct steps){0};
}

/* When all places are taken, the kind with the least time gives up its own. */
static struct step_kind *free_place(struct step_kinds *kinds)
{
    if (!kinds->all)
        kinds->all = memory_resize(NULL, STEPS_MAX_KINDS, sizeof *kinds->all);
    if (kinds->count < STEPS_MAX_KINDS)
        return &kinds->all[kinds->count++];

    struct step_kind *least = kinds->all;

    for (size_t i = 1; i < kinds->count; i++)
        if (kinds->all[i].steps.total_ps < least->steps.total_ps)
            least = &kinds->all[i];
    free(least->name);
    steps_clear(&least->steps);
    return least;
}

void step_kinds_add(struct step_kinds *kinds, const char *name, int64_t duration_ps)
{
    struct step_kind *kind = NULL;

    for (size_t i = 0; i < kinds->count && !kind; i++)
        if (strcmp(kinds->all[i].name, name) == 0)
            kind = &kinds->all[i];
    if (!kind) {
        kind = free_place(kinds);
        *kind = (struct step_kind){text_copy(name)};
    }
    steps_add(&kind->steps, duration_ps);
}

struct steps *step_kinds_dominant(struct step_kinds *kinds, uint64_t least_count)
{
    struct steps *best = NULL;
    double most_ps = 0;

    for (size_t i = 0; i < kinds->count; i++) {
        struct steps *steps = &kinds->all[i].steps;

        most_ps = MAX(most_ps, steps->total_ps);
        if (steps->count >= least_count && (!best || steps->total_ps > best->total_ps))
            best = steps;
    }
    return best && best->total_ps * DWARFED_RATIO >= most_ps ? best : NULL;
}

void step_kinds_clear(struct step_kinds *kinds)
{
    for (size_t i = 0; i < kinds->count; i++) {
        free(kinds->all[i].name);
        steps_clear(&kinds->all[i].steps);
    }
    free(kinds->all);
    *kinds = (struct step_kinds){0};
}
