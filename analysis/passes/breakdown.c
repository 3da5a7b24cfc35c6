/* Where the devices' time goes: to compute, to collectives, to copies, or nowhere. */
#include "analysis/passes/pass.h"

#define MAX_DEVICE_ROWS 1024
#define IDLE_BELOW_PERCENT 50

struct device_row {
    const struct rank *rank;
    size_t place;
    char name[sizeof((struct device *)NULL)->name];
    bool is_sparse_core;
    double busy_percent;
    struct usage usage;
};

struct note {
    struct device_row *devices;
    size_t device_count;
    struct usage in_steps, in_trace; /* of the average device */
    double trace_ps;
};

static void study(void *context, struct process *process)
{
    struct note *note = context;

    note->in_steps = process_usage(process, process_window(process));
    note->in_trace = process_usage(process, (struct interval){INT64_MIN, INT64_MAX});
    note->trace_ps = (double)interval_length(process->busy);
    note->devices = memory_new(process->device_count, sizeof *note->devices);
    note->device_count = process->device_count;
    for (size_t i = 0; i < process->device_count; i++) {
        struct device *device = process->devices[i];
        struct device_row *row = &note->devices[i];

        TEXT_PRINT(row->name, "%s", device->name);
        row->is_sparse_core = device->is_sparse_core;
        row->usage = activity_during(&device->activity, (struct interval){INT64_MIN, INT64_MAX});
        row->busy_percent =
            fmin(100, percent_of(usage_busy(row->usage), (double)interval_length(device->activity.ops)));
    }
}

static void add_scaled(struct usage *sum, struct usage usage, double factor)
{
    sum->compute += factor * usage.compute;
    sum->collective += factor * usage.collective;
    sum->copy += factor * usage.copy;
}

/* Hosts are averaged by their time for one run of the main program, since a host whose markers are not in
 * the trace counts each run as a step. A device that is faster than the job idles for the rest of the step.
 */
static bool average(struct report *report, void *const *notes, bool per_step)
{
    struct usage sum = {0};
    double cores = 0, trace_ps = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const struct note *note = notes[i];
        const double weight = (double)rank->core_count;

        if (!rank_has_devices(report, rank) || (per_step && rank->pace.count == 0))
            continue;
        if (per_step)
            add_scaled(&sum, note->in_steps,
                       weight * (double)report->slowest->pace.runs_per_step /
                           (double)(rank->pace.count * rank->pace.runs_per_step));
        else
            add_scaled(&sum, note->in_trace, weight);
        trace_ps += weight * note->trace_ps;
        cores += weight;
    }
    if (cores == 0)
        return false;
    report->step_ps = per_step ? report->slowest->pace.mean_ps : trace_ps / cores;
    add_scaled(&report->step, sum,
               usage_busy(sum) > cores * report->step_ps ? report->step_ps / usage_busy(sum) : 1 / cores);
    return true;
}

static json_t *breakdown_to_json(struct report *report, void *const *notes)
{
    const bool per_step = report->slowest && average(report, notes, true);

    if (!per_step && !average(report, notes, false))
        return json_null();

    const struct usage *step = &report->step;

    return json_pack("{ss so so so so so}", "per", per_step ? "step" : "trace", "total_ms",
                     json_ps_as_ms(report->step_ps), "compute_ms", json_ps_as_ms(step->compute),
                     "collective_ms", json_ps_as_ms(step->collective), "copy_ms", json_ps_as_ms(step->copy),
                     "idle_ms", json_ps_as_ms(fmax(0, report->step_ps - usage_busy(*step))));
}

static int idlest_first(const void *a, const void *b)
{
    const struct device_row *x = *(struct device_row *const *)a, *y = *(struct device_row *const *)b;

    return x->busy_percent != y->busy_percent ? ORDER(x->busy_percent, y->busy_percent)
                                              : ORDER(x->place, y->place);
}

static void check_idleness(struct report *report, struct device_row *const *rows, size_t count)
{
    const struct device_row *idlest = NULL;
    char others[64] = "";
    size_t idle_count = 0;

    for (size_t i = 0; i < count; i++) {
        if (rows[i]->busy_percent >= IDLE_BELOW_PERCENT || rows[i]->is_sparse_core)
            continue;
        if (!idlest || rows[i]->busy_percent < idlest->busy_percent)
            idlest = rows[i];
        idle_count++;
    }
    if (idle_count > 1)
        TEXT_PRINT(others, ", and %zu more under %d%%", idle_count - 1, IDLE_BELOW_PERCENT);
    if (idlest)
        report_finding(report,
                       (struct finding){"device_mostly_idle", .host = idlest->rank->host->name,
                                        .advice = "Look at what the host does in the gaps: loading data, "
                                                  "waiting for results, or Python between steps."},
                       "%s on %.128s was busy %.1f%% of the time%s.", idlest->name, idlest->rank->host->name,
                       idlest->busy_percent, others);
}

static json_t *device_to_json(const struct device_row *row)
{
    return json_pack("{ss ss so so so so}", "host", row->rank->host->name, "name", row->name, "busy_percent",
                     json_percent(row->busy_percent), "compute_ms", json_ps_as_ms(row->usage.compute),
                     "collective_ms", json_ps_as_ms(row->usage.collective), "copy_ms",
                     json_ps_as_ms(row->usage.copy));
}

static void report_breakdown(struct report *report, void *const *notes)
{
    struct device_row **rows = NULL;
    json_t *devices = json_array();
    size_t count = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        for (size_t j = 0; j < note->device_count && report->ranks[i]->platform == report->platform; j++) {
            note->devices[j].rank = report->ranks[i];
            note->devices[j].place = count;
            APPEND(rows, count) = &note->devices[j];
        }
    }
    check_idleness(report, rows, count);
    if (count > MAX_DEVICE_ROWS)
        SORT(rows, count, idlest_first);
    for (size_t i = 0; i < MIN(count, MAX_DEVICE_ROWS); i++)
        json_array_append_new(devices, device_to_json(rows[i]));
    free((void *)rows);
    report_set(report, "breakdown", breakdown_to_json(report, notes));
    report_set(report, "device_count", json_integer((json_int_t)count));
    report_set(report, "devices", devices);
}

static void clear(void *note)
{
    free(((struct note *)note)->devices);
}

const struct pass breakdown_pass = {sizeof(struct note), study, .report = report_breakdown, .clear = clear};
