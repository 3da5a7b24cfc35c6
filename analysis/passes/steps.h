/* Step times, in bounded memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define STEPS_MAX_POINTS 120
#define STEPS_MAX_KINDS 64

/* For a chart: the longest of each group of 2^shift steps, in order, so that no spike is lost. */
struct step_series {
    int64_t points_ps[STEPS_MAX_POINTS];
    size_t count;
    unsigned shift;
};

/* Starts as {0}. Quantiles are exact up to 16,384 steps, and then come from a fair sample of that size. */
struct steps {
    uint64_t count;
    int64_t max_ps;
    double total_ps;
    int64_t *sample;
    size_t sample_count;
    struct step_series series;
};

void steps_add(struct steps *steps, int64_t duration_ps);

/* The time below which this share of the steps lie, interpolated. Needs at least one step. */
double steps_quantile_ps(struct steps *steps, double share);
void steps_clear(struct steps *steps);

struct step_kind {
    char *name;
    struct steps steps;
};

/* Events of several names, of which one is the job's step: train among eval, or one program among many.
 * Starts as {0}. */
struct step_kinds {
    size_t count;
    struct step_kind *all;
};

void step_kinds_add(struct step_kinds *kinds, const char *name, int64_t duration_ps);

/* The kind that took the most time among those seen so many times. NULL if there is none, or if it is
 * dwarfed by one seen too seldom: then that one is the step, and the trace too short. */
struct steps *step_kinds_dominant(struct step_kinds *kinds, uint64_t least_count);
void step_kinds_clear(struct step_kinds *kinds);
