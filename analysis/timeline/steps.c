/* Finds a process's steps: from one's start to the next one's, as the job's own log would time them.
 *
 * JAX dispatches asynchronously, so the host's markers may run far ahead of the work. They say how many runs
 * of the main program make a step, and the device says when those ran. The markers' own times are used only
 * where they keep the device's pace, or where no device shows any. */
#include <math.h>

#include "analysis/timeline/blame.h"
#include "analysis/timeline/scan.h"
#include "analysis/timeline/series.h"

/* Two paces agree if they are this close. */
#define TOLERANCE 0.1

static double *lengths_of(const struct steps *steps)
{
    double *lengths = memory_new(steps->pace.count, sizeof *lengths);

    for (size_t i = 0; i < steps->pace.count; i++)
        lengths[i] = (double)interval_length(step_at(steps, i));
    return lengths;
}

static void steps_clear(struct steps *steps)
{
    free(steps->bounds);
    *steps = (struct steps){0};
}

static struct steps take(struct steps *steps)
{
    const struct steps taken = *steps;

    *steps = (struct steps){0};
    return taken;
}

/* The last span has no next one to end it. It is a whole step if it is as long as one. */
static bool last_is_whole(const struct steps *steps, const struct spans *series)
{
    AUTO_FREE double *lengths = lengths_of(steps);
    const double last = (double)interval_length(series->all[series->count - 1].time);
    const size_t count = steps->pace.count;

    return last >= (1 - TOLERANCE) * MAX(quantile(lengths, count, 0), quantile(lengths, count, 0.5) / 2) &&
           last <= (1 + TOLERANCE) * quantile(lengths, count, 1);
}

/* What follows the last span is not known. It is taken to be the usual gap, if that is small and the job has
 * no habit of pausing. Gives that gap, or -1. */
static double gap_after_last(const struct spans *series)
{
    AUTO_FREE double *gaps = memory_new(series->count, sizeof *gaps);
    size_t full = 0, pauses = 0;

    for (size_t i = 0; i + 1 < series->count; i++) {
        const struct span *span = &series->all[i];
        const double step_ps = (double)(span[1].time.start - span->time.start);

        gaps[i] = MAX(0, step_ps - (double)interval_length(span->time));
        pauses += gaps[i] > step_ps / 3;
        full += gaps[i] <= TOLERANCE * step_ps;
    }
    return 2 * full >= series->count - 1 && pauses < 2 ? quantile(gaps, series->count - 1, 0.5) : -1;
}

/* A series of one span gives a step only if the caller knows it for a whole one. */
static struct steps steps_of(const struct spans *series, enum step_source source, bool one_is_whole)
{
    struct steps steps = {{.source = source}};

    if (series->count < 2 - (size_t)one_is_whole)
        return steps;
    steps.bounds = memory_new(series->count + 1, sizeof *steps.bounds);
    for (size_t i = 0; i < series->count; i++)
        steps.bounds[i] = series->all[i].time.start;
    steps.bounds[series->count] = series->all[series->count - 1].time.end;
    steps.pace.count = series->count - 1;

    const double gap_ps = gap_after_last(series);

    if (series->count == 1 || (gap_ps >= 0 && last_is_whole(&steps, series)))
        steps.bounds[++steps.pace.count] += (int64_t)gap_ps;

    AUTO_FREE double *lengths = lengths_of(&steps);

    steps.pace.median_ps = quantile(lengths, steps.pace.count, 0.5);
    steps.pace.max_ps = quantile(lengths, steps.pace.count, 1);
    steps.pace.mean_ps =
        (double)(steps.bounds[steps.pace.count] - steps.bounds[0]) / (double)steps.pace.count;
    if (steps.pace.mean_ps <= 0)
        steps_clear(&steps);
    return steps;
}

static bool agree(double a, double b)
{
    return fabs(a - b) <= TOLERANCE * b;
}

/* On the devices */

static size_t ratio_of(double long_ps, double short_ps)
{
    return (size_t)MAX(1, MIN(round(long_ps / short_ps), SPANS_MAX));
}

/* A raw Steps line has an event for each run of any program, unless the job's markers group them. So it
 * counts only if its events are no more frequent than the steps that the main program shows. */
static struct steps steps_on(const struct process *process, const struct device *device,
                             const struct main_program *main, const struct pace *marked, bool *is_partial)
{
    AUTO(spans_clear)
    struct spans runs = series_of_runs(process, device, main), line = series_of_step_line(device);
    AUTO(steps_clear) struct steps by_runs = steps_of(&runs, STEPS_DOMINANT_MODULE, false);
    AUTO(steps_clear)
    struct steps by_line = steps_of(&line, STEPS_LINE, runs.count <= 1 && device->step_line.count == 1);
    const double run_ps = by_runs.pace.mean_ps;
    size_t per_step = MAX(1, main->runs_per_step);

    *is_partial = runs.overflowed || line.overflowed;
    if (main->runs_per_step == 0 && marked->count > 0 && run_ps > 0)
        per_step = ratio_of(MIN(marked->mean_ps, marked->median_ps), run_ps);
    if (by_line.pace.count > 0 && (!main->program || line.count <= runs.count / per_step + 1) &&
        (run_ps == 0 || by_line.pace.mean_ps >= 0.75 * (double)per_step * run_ps)) {
        by_line.pace.runs_per_step = run_ps > 0 ? ratio_of(by_line.pace.mean_ps, run_ps) : 1;
        return take(&by_line);
    }
    if (per_step > 1) {
        series_join(&runs, per_step);
        steps_clear(&by_runs);
        by_runs = steps_of(&runs, STEPS_DOMINANT_MODULE, false);
    }
    by_runs.pace.runs_per_step = per_step;
    return take(&by_runs);
}

/* A device that showed more runs than are kept is passed over, unless it is the first. */
static struct steps steps_on_slowest(const struct process *process, const struct main_program *main,
                                     const struct pace *marked)
{
    struct steps slowest = {0};

    for (size_t i = 0; i < process->device_count; i++) {
        bool is_partial;

        if (process->devices[i]->is_sparse_core)
            continue;

        AUTO(steps_clear)
        struct steps own = steps_on(process, process->devices[i], main, marked, &is_partial);

        if (own.pace.count > 0 &&
            (slowest.pace.count == 0 || (!is_partial && own.pace.median_ps > slowest.pace.median_ps))) {
            steps_clear(&slowest);
            slowest = take(&own);
        }
    }
    return slowest;
}

/* By the markers */

static struct interval extent_of(const struct steps *steps)
{
    return (struct interval){steps->bounds[0], steps->bounds[steps->pace.count]};
}

static bool keeps_pace(const struct steps *marked, const struct steps *on_device)
{
    const struct interval common = interval_overlap(extent_of(marked), extent_of(on_device));

    return agree(marked->pace.median_ps, on_device->pace.median_ps) &&
           agree(marked->pace.mean_ps, on_device->pace.mean_ps) &&
           (double)interval_length(common) >=
               (1 - TOLERANCE) * (double)interval_length(extent_of(marked)) - marked->pace.mean_ps &&
           marked->pace.count + 2 >= on_device->pace.count * 3 / 4;
}

static bool waits_in_most(struct process *process, const struct steps *marked)
{
    AUTO_BLAME struct blame blame = {process};
    size_t waiting = 0;

    for (size_t i = 0; i < marked->pace.count; i++) {
        const double before = blame.kinds[TASK_WAIT].spent_ps;

        blame_add(&blame, step_at(marked, i));
        waiting += blame.kinds[TASK_WAIT].spent_ps > before;
    }
    return 4 * waiting >= 3 * marked->pace.count;
}

/* A host that runs ahead marks its steps in bursts, and its devices work on long after the last. */
static bool runs_ahead(struct process *process, const struct steps *marked)
{
    const struct interval extent = extent_of(marked);
    const double after_ps =
        (double)MAX(0, (process->core_count > 0 ? process->busy.end : process->trace.end) - extent.end);
    const double length = (double)interval_length(extent);

    if (waits_in_most(process, marked))
        return false;
    if (marked->pace.median_ps < marked->pace.mean_ps / 2)
        return true;
    if (process->core_count == 0)
        return process->dispatches.count > 0 && after_ps > length + 2 * marked->pace.mean_ps;
    return usage_busy(
               process_usage(process, (struct interval){extent.end, MAX(extent.end, process->busy.end)})) >
           length / 2 + 2 * marked->pace.mean_ps;
}

static bool covers_the_work(struct process *process, const struct span *marker)
{
    const double all_ps = usage_busy(process_usage(process, process->busy));

    return all_ps > 0 && usage_busy(process_usage(process, marker->time)) >= all_ps / 3;
}

/* A spike stands well clear of the usual step and of its noise. A CPU shares its cores, and so pauses more.
 */
static void measure_spread(struct process *process)
{
    struct pace *pace = &process->steps.pace;
    AUTO_FREE double *distances = lengths_of(&process->steps);

    for (size_t i = 0; i < pace->count; i++)
        distances[i] = fabs(distances[i] - pace->median_ps);
    pace->spread_ps = 1.4826 * quantile(distances, pace->count, 0.5);

    const double least_ps = (process->platform == PLATFORM_CPU ? 100 : 10) * PS_PER_MS;

    pace->spike_ps = pace->count < 3
                         ? INFINITY
                         : pace->median_ps + fmax(fmax(pace->median_ps / 2, 8 * pace->spread_ps), least_ps);
}

void steps_find(struct process *process)
{
    AUTO(spans_clear) struct spans markers = series_of_markers(process);
    AUTO(steps_clear)
    struct steps marked = steps_of(&markers, STEPS_HOST_ANNOTATION,
                                   markers.count == 1 && covers_the_work(process, markers.all));
    const struct main_program main = main_program_find(process, &markers);
    AUTO(steps_clear) struct steps on_device = steps_on_slowest(process, &main, &marked.pace);
    const bool has_markers = marked.pace.count > 0;

    marked.pace.runs_per_step = MAX(1, MAX(main.runs_per_step, on_device.pace.runs_per_step));
    if (on_device.pace.count > 0) {
        const bool by_markers =
            has_markers && on_device.pace.source != STEPS_LINE && keeps_pace(&marked, &on_device);

        process->steps = take(by_markers ? &marked : &on_device);
    } else if (has_markers && runs_ahead(process, &marked)) {
        process->steps.pace.dispatch_ps = marked.pace.mean_ps;
    } else if (has_markers) {
        process->steps = take(&marked);
    }
    measure_spread(process);
}
