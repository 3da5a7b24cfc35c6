#include "capture/targets/step_times.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    CURRENT_STEPS = 9,
    WARM_UP_STEPS = 20
};

void step_times_add(struct step_times *steps, double step_ms)
{
    steps->ring[steps->count++ % STEP_WINDOW] = step_ms;
}

static int compare(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static double median_of_last(const struct step_times *steps, size_t most)
{
    const size_t count = MIN(steps->count, most);
    double sorted[STEP_WINDOW];

    if (count == 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        sorted[i] = steps->ring[(steps->count - 1 - i) % STEP_WINDOW];
    qsort(sorted, count, sizeof *sorted, compare);
    return round(sorted[(count - 1) / 2] * 1000) / 1000;
}

double step_times_current(const struct step_times *steps)
{
    return median_of_last(steps, CURRENT_STEPS);
}

double step_times_usual(const struct step_times *steps)
{
    return steps->count < WARM_UP_STEPS ? 0 : median_of_last(steps, STEP_WINDOW);
}
