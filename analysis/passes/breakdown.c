/* Which part of the trace is judged, and where the devices' time in it goes: to compute, to collectives, to
 * copies, or nowhere. */
#include "analysis/passes/pass.h"

#define MAX_DEVICE_ROWS 1024
#define MAX_HOST_WORK_ROWS 64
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
};

static void study(void *context, struct process *process)
{
    struct note *note = context;

    note->devices = memory_new(process->device_count, sizeof *note->devices);
    note->device_count = process->device_count;
    for (size_t i = 0; i < process->device_count; i++) {
        struct device *device = process->devices[i];
        struct device_row *row = &note->devices[i];

        TEXT_PRINT(row->name, "%s", device->name);
        row->is_sparse_core = device->is_sparse_core;
        row->usage = activity_during(&device->activity, (struct interval){INT64_MIN, INT64_MAX});
        row->busy_percent = fmin(100, percent_of(usage_busy(row->usage) - row->usage.barrier,
                                                 (double)interval_length(device->activity.ops)));
    }
}

/* The findings are of the whole steps. An end of the trace is judged with them if a host is seen to lose
 * enough time there for a finding, as to a compilation that the trace cuts. */
static bool holds_loss(const struct report *report, enum part edge)
{
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct page *parts = report->ranks[i]->books.parts;
        const double *uses = parts[edge].ledger.uses;

        if (percent_of(uses[USE_COMPILE] + uses[USE_PAUSE] + uses[USE_STALL],
                       parts[PART_STEPS].ledger.wall + parts[edge].ledger.wall) >= LEAST_PERCENT)
            return true;
    }
    return false;
}

static void judge_part(struct report *report, enum part part)
{
    report->is_judged[part] = true;
    for (size_t i = 0; i < report->rank_count; i++)
        books_judge(&report->ranks[i]->books, part);
    report->time = report->unclaimed = report_average(report, NULL);
}

static json_t *time_to_json(const struct report *report, const char *per, double total_ps)
{
    const struct usage ps = usage_plus((struct usage){0}, total_ps / 100, report->time.usage);

    return json_pack("{ss so so so so so}", "per", per, "total_ms", json_ps_as_ms(total_ps), "compute_ms",
                     json_ps_as_ms(ps.compute), "collective_ms", json_ps_as_ms(ps.collective), "copy_ms",
                     json_ps_as_ms(ps.copy), "idle_ms", json_ps_as_ms(fmax(0, total_ps - usage_busy(ps))));
}

static json_t *trace_to_json(const struct report *report)
{
    double wall_ps = 0, cores = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];

        if (rank_has_devices(report, rank)) {
            wall_ps += (double)rank->core_count * rank->books.judged.ledger.wall;
            cores += (double)rank->core_count;
        }
    }
    return cores > 0 ? time_to_json(report, "trace", wall_ps / cores) : json_null();
}

/* What a comparison sets against another trace's: each task's time a step, on the host where it is longest.
 */
static json_t *host_work_to_json(const struct report *report)
{
    json_t *rows = json_array();
    json_auto_t *by_place = json_object();

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const struct causes *idle = &rank->books.judged.idle;

        for (size_t j = 0; j < idle->count && rank_has_devices(report, rank) && rank->pace.count > 0; j++) {
            const struct cause *cause = &idle->all[j];
            AUTO_FREE char *place = text_format("%s %s", cause->name, cause->source ? cause->source : "");
            const double ms = cause->ps / PS_PER_MS / (double)rank->pace.count;
            json_t *row = json_object_get(by_place, place);

            if (!row && json_array_size(rows) < MAX_HOST_WORK_ROWS) {
                row = json_pack("{ss ss?}", "name", cause->name, "source", cause->source);
                json_array_append_new(rows, row);
                json_object_set(by_place, place, row);
            }
            if (row && ms >= json_get_number(row, "ms"))
                json_object_set_new(row, "ms", json_ms(ms));
        }
    }
    return rows;
}

/* An end of the trace may just hold one more of the pauses that the steps show. */
static bool loses_beyond_steps(const struct report *report)
{
    for (enum part edge = PART_HEAD; edge <= PART_TAIL && report->slowest; edge++)
        if (report->is_judged[edge] &&
            report->slowest->books.parts[edge].ledger.wall > 1.5 * report->slowest->pace.max_ps)
            return true;
    return false;
}

static json_t *judge_time(struct report *report)
{
    json_t *step = NULL;

    judge_part(report, PART_STEPS);
    if (report->slowest && rank_has_devices(report, report->slowest)) {
        step = time_to_json(report, "step", report->slowest->pace.mean_ps);
        json_object_set_new(report->digest, "step_breakdown", step);
        json_object_set_new(report->digest, "host_work", host_work_to_json(report));
    }
    for (enum part edge = PART_HEAD; edge <= PART_TAIL; edge++)
        if (holds_loss(report, edge))
            judge_part(report, edge);
    json_object_set_new(report->digest, "beyond_steps", json_boolean(loses_beyond_steps(report)));
    return step && !report_judges_edges(report) ? json_incref(step) : trace_to_json(report);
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
    free(rows);
    report_set(report, "breakdown", judge_time(report));
    report_set(report, "device_count", json_integer((json_int_t)count));
    report_set(report, "devices", devices);
}

static void clear(void *note)
{
    free(((struct note *)note)->devices);
}

const struct pass breakdown_pass = {sizeof(struct note), study, .report = report_breakdown, .clear = clear};
