/* How long a step takes. A job goes at the pace of its slowest host, so that host's steps are the job's. */
#include "analysis/passes/noise.h"
#include "analysis/passes/pass.h"

enum {
    MAX_POINTS = 120,
    MAX_HOST_ROWS = 1024,
};

struct note {
    double p95_ps;
    struct noise noise_ps;
    bool ops_repeat; /* so a longer trace would show no more */

    /* For a chart: the longest of each group of 2^shift steps, in order, so that no spike is lost. */
    double *points_ps;
    size_t point_count;
    unsigned shift;
};

static const char *const source_names[] = {
    [STEPS_LINE] = "steps_line",
    [STEPS_HOST_ANNOTATION] = "host_annotation",
    [STEPS_DOMINANT_MODULE] = "dominant_module",
};

static void study(void *context, struct process *process)
{
    const struct pace *pace = &process->steps.pace;
    AUTO_FREE double *lengths = memory_new(pace->count, sizeof *lengths);
    struct note *note = context;
    size_t repeating = 0;

    for (size_t i = 0; i < process->ops.count; i++)
        repeating +=
            !process->ops.all[i]->key.program && process->ops.all[i]->count >= 3 * process->core_count;
    note->ops_repeat = 2 * repeating > process->ops.count;
    if (pace->count == 0)
        return;
    while ((pace->count - 1) >> note->shift >= MAX_POINTS)
        note->shift++;
    note->point_count = ((pace->count - 1) >> note->shift) + 1;
    note->points_ps = memory_new(note->point_count, sizeof *note->points_ps);
    for (size_t i = 0; i < pace->count; i++) {
        lengths[i] = (double)interval_length(step_at(&process->steps, i));
        note->points_ps[i >> note->shift] = MAX(note->points_ps[i >> note->shift], lengths[i]);
    }
    note->noise_ps = noise_of_mean(lengths, pace->count);
    note->p95_ps = quantile(lengths, pace->count, 0.95);
}

static json_t *steps_to_json(const struct rank *rank, const struct note *note)
{
    json_t *points = json_array();

    for (size_t i = 0; i < note->point_count; i++)
        json_array_append_new(points, json_ps_as_ms(note->points_ps[i]));
    return json_pack("{ss sI so so so so s{ss sI so}}", "source", source_names[rank->pace.source], "count",
                     (json_int_t)rank->pace.count, "median_ms", json_ps_as_ms(rank->pace.median_ps),
                     "mean_ms", json_ps_as_ms(rank->pace.mean_ps), "p95_ms", json_ps_as_ms(note->p95_ps),
                     "max_ms", json_ps_as_ms(rank->pace.max_ps), "series", "host", rank->host->name,
                     "steps_per_point", (json_int_t)1 << note->shift, "ms", points);
}

struct host_row {
    const char *name;
    double median_ps;
    size_t place;
};

static int slowest_first(const void *a, const void *b)
{
    const struct host_row *x = a, *y = b;

    return x->median_ps != y->median_ps ? ORDER(y->median_ps, x->median_ps) : ORDER(x->place, y->place);
}

static void report_hosts(struct report *report)
{
    AUTO_FREE struct host_row *hosts = memory_new(report->rank_count, sizeof *hosts);
    json_t *rows = json_array();
    size_t count = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];

        if (rank->number == 0)
            hosts[count++] = (struct host_row){rank->host->name, 0, i};
        hosts[count - 1].median_ps = MAX(hosts[count - 1].median_ps, rank->pace.median_ps);
    }
    if (count > MAX_HOST_ROWS)
        SORT(hosts, count, slowest_first);
    for (size_t i = 0; i < MIN(count, MAX_HOST_ROWS); i++)
        json_array_append_new(
            rows, json_pack("{ss so}", "name", hosts[i].name, "median_step_ms",
                            hosts[i].median_ps > 0 ? json_ps_as_ms(hosts[i].median_ps) : json_null()));
    report_set(report, "host_count", json_integer((json_int_t)count));
    report_set(report, "hosts", rows);
}

/* Without steps, op times invite a reading as those of a step. Without ops there is nothing to misread. */
static void explain_no_steps(struct report *report, void *const *notes)
{
    bool has_ops = false, ops_repeat = false, compiles = false;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];

        if (rank->pace.dispatch_ps > 0) {
            report_finding(
                report,
                (struct finding){"dispatch_only", true, .host = rank->host->name,
                                 .advice = "Trace for longer, with the devices' ops, or wait for a "
                                           "result in each step while you trace."},
                "The step markers show only how fast the host dispatches, one every %s, and not how "
                "long a step takes.",
                DURATION_PS(rank->pace.dispatch_ps));
            return;
        }
        compiles |= rank->compiles_at_end;
        has_ops |= rank_has_devices(report, rank);
        ops_repeat |= rank_has_devices(report, rank) && ((const struct note *)notes[i])->ops_repeat;
    }
    if (!has_ops && report->platform == PLATFORM_CPU && report->ranks[0]->host->host_tracer_off)
        report_finding(report, (struct finding){"no_full_step", true, .advice = ADVICE_HOST_TRACER_OFF},
                       "The trace shows no step and no op, since " CLAIM_HOST_TRACER_OFF ".");
    else if (ops_repeat)
        report_finding(report,
                       (struct finding){"no_full_step", true,
                                        .advice = "Mark each step with jax.profiler.StepTraceAnnotation."},
                       "The trace's ops repeat, but nothing in it tells where a step begins.");
    else
        report_finding(
            report,
            (struct finding){"no_full_step", has_ops,
                             .advice = "Trace for at least three times the step time, and mark steps with "
                                       "jax.profiler.StepTraceAnnotation if the job does not."},
            "The trace shows no whole step%s.",
            has_ops || compiles ? "" : " and no op, so the job may also be idle or in a hang");
}

/* A host without devices, such as a Pathways client, can only show how fast it dispatches. */
static bool sets_pace_before(const struct report *report, const struct rank *rank, const struct rank *other)
{
    const int order = ORDER(rank_has_devices(report, rank), rank_has_devices(report, other));

    return order != 0 ? order > 0 : rank_ps_per_run(rank) > rank_ps_per_run(other);
}

static void report_steps(struct report *report, void *const *notes)
{
    const struct rank *slowest = NULL;
    const struct note *note = NULL;

    for (size_t i = 0; i < report->rank_count; i++) {
        if (report->ranks[i]->pace.count > 0 &&
            (!slowest || sets_pace_before(report, report->ranks[i], slowest))) {
            slowest = report->ranks[i];
            note = notes[i];
        }
    }
    report->slowest = slowest;
    report_set(report, "steps", slowest ? steps_to_json(slowest, note) : json_null());
    report_hosts(report);
    if (!slowest) {
        explain_no_steps(report, notes);
        return;
    }
    json_object_set_new(report->digest, "runs_per_step",
                        json_integer((json_int_t)report->slowest->pace.runs_per_step));
    if (!isnan(note->noise_ps.margin))
        json_object_set_new(report->digest, "noise",
                            json_pack("{so so}", "margin_ms", json_ps_as_ms(note->noise_ps.margin),
                                      "phase_ms", json_ps_as_ms(note->noise_ps.phase)));
}

static void clear(void *note)
{
    free(((struct note *)note)->points_ps);
}

const struct pass steps_pass = {sizeof(struct note), study, .report = report_steps, .clear = clear};
