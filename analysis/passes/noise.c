/* A pause that comes every so many steps makes them uneven, and yet leaves their mean certain: any stretch of
 * one period holds one pause. So the steps are averaged over stretches of several lengths, and the length
 * that gives the steadiest means is taken for the period. A pause that is seen only once stays noise. */
#include "analysis/passes/noise.h"

#include <math.h>

#include "analysis/timeline/spans.h"
#include "core/base/memory.h"

enum {
    LEAST_STEPS = 3,
    SHORT_PERIODS = 64, /* are all tried */
    LONG_PERIODS = 32,
};

/* About three standard errors, and more for few independent values. */
static double margin(double error, double values)
{
    return (2.5 + 6 / values) * error;
}

/* By overlapping batch means. */
static struct noise noise_with(const double *sums, size_t count, size_t period)
{
    const size_t stretches = count - period + 1;
    const double mean = sums[count] / (double)count;
    double offset = 0, squares = 0;

    for (size_t i = 0; i < stretches; i++) {
        const double distance = (sums[i + period] - sums[i]) / (double)period - mean;

        offset += distance / (double)stretches;
        squares += distance * distance / (double)stretches;
    }

    const double variance = fmax(0, squares - offset * offset) * (double)period / (double)(count - period);

    return (struct noise){margin(sqrt(variance), (double)count / (double)period), -offset};
}

static double total_of(struct noise noise)
{
    return noise.margin + fabs(noise.phase);
}

static double spread_of(double *values, size_t count)
{
    const double median = quantile(values, count, 0.5);

    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - median);
    return 1.4826 * quantile(values, count, 0.5);
}

/* A standard deviation of the steps that neither outliers nor the period sway. */
static double spread_with(const double *lengths, size_t count, size_t period)
{
    AUTO_FREE double *values = memory_new(count, sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = period > 1 && i >= period ? (lengths[i] - lengths[i - period]) / M_SQRT2 : lengths[i];
    return period > 1 ? spread_of(values + period, count - period) : spread_of(values, count);
}

/* The short ones, and the distances from the longest step to others that stand out half as far. */
static size_t list_periods(const double *lengths, size_t count, double mean, size_t *out)
{
    size_t longest = 0, listed = 0;

    for (size_t period = 1; period <= MIN(SHORT_PERIODS, count / 2); period++)
        out[listed++] = period;
    for (size_t i = 0; i < count; i++)
        longest = lengths[i] > lengths[longest] ? i : longest;

    const double least = (lengths[longest] + mean) / 2;

    for (size_t period = listed + 1; period <= count * 2 / 3 && listed < SHORT_PERIODS + LONG_PERIODS;
         period++)
        if ((longest >= period && lengths[longest - period] > least) ||
            (longest + period < count && lengths[longest + period] > least))
            out[listed++] = period;
    return listed;
}

struct noise noise_of_mean(const double *lengths, size_t count)
{
    if (count < LEAST_STEPS)
        return (struct noise){NAN};

    AUTO_FREE double *sums = memory_new(count + 1, sizeof *sums);
    size_t periods[SHORT_PERIODS + LONG_PERIODS], period = 1;

    for (size_t i = 0; i < count; i++)
        sums[i + 1] = sums[i] + lengths[i];

    const size_t listed = list_periods(lengths, count, sums[count] / (double)count, periods);
    const struct noise plain = noise_with(sums, count, 1);
    struct noise least = plain;

    for (size_t i = 1; i < listed; i++) {
        const struct noise noise = noise_with(sums, count, periods[i]);

        if (total_of(noise) < total_of(least)) {
            least = noise;
            period = periods[i];
        }
    }
    /* A period that explains little may be chance. */
    if (total_of(least) > total_of(plain) / 3)
        least = (struct noise){total_of(least)};

    /* The least of many estimates is too low for steps that merely vary. A job whose steps vary also drifts
     * between traces, which no trace shows, so half their spread is added. */
    const double spread = spread_with(lengths, count, period);

    least.margin = hypot(fmax(least.margin, margin(spread / sqrt((double)count), (double)count)), spread / 2);
    return least;
}
