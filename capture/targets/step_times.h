/* The lengths of a job's latest steps. */
#pragma once

#include <stddef.h>

enum {
    STEP_WINDOW = 200
};

/* Starts as {0}. */
struct step_times {
    double ring[STEP_WINDOW];
    size_t count; /* of all that were added */
};

void step_times_add(struct step_times *steps, double step_ms);

/* The median of the last few steps, or 0 if there is none. */
double step_times_current(const struct step_times *steps);

/* The median of the whole window, or 0 while the job is warming up. */
double step_times_usual(const struct step_times *steps);
