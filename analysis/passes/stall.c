/* Whether the job stopped during the trace. An event is recorded when it ends, so a hang leaves only silence.
 */
#include "analysis/passes/pass.h"

#define LEAST_PS (500 * PS_PER_MS)
#define LEAST_STEPS 5
#define LEAST_PERCENT 10

/* A trace's stop time is taken once the profiler has gathered the events, which takes up to so long. */
#define STOPPING_PS_PER_EVENT 3e6
#define STOPPING_ACCELERATOR_PS (1000 * PS_PER_MS)

struct note {
    double silent_ps, percent; /* 0 if it did not stop */
    bool has_markers, waits;
    uint32_t last_step;
    struct cause cause;
};

/* Until when the profiler is known to have been recording. */
static int64_t end_of_recording(const struct process *process)
{
    const double stopping_ps = STOPPING_PS_PER_EVENT * (double)process->event_count +
                               (process->platform == PLATFORM_CPU ? 0 : STOPPING_ACCELERATOR_PS);

    return MIN(process->stop_call,
               MAX(process->last_event, process->trace.end - (int64_t)fmin(stopping_ps, 1e18)));
}

static double longest_step_ps(const struct steps *steps)
{
    int64_t longest = 0;

    for (size_t i = 0; i < steps->pace.count; i++)
        longest = MAX(longest, interval_length(step_at(steps, i)));
    return (double)longest;
}

/* A host that runs ahead still makes calls for a while after its devices have stopped. */
static bool has_stopped(struct process *process, struct interval tail)
{
    const struct steps *steps = &process->steps;
    const double length = (double)interval_length(tail);
    const struct interval late = {tail.start + interval_length(tail) / 2, tail.end};
    const struct usage usage = process_usage(process, late);

    return length >= fmax(LEAST_PS, fmax(LEAST_STEPS * steps->pace.median_ps, 2 * longest_step_ps(steps))) &&
           usage.compute + usage.copy < length / 100 && process->last_compiling < tail.start &&
           (double)process->last_call < (double)tail.end - fmax(length / 5, 3 * steps->pace.mean_ps) &&
           process->last_run < late.start;
}

static void study(void *context, struct process *process)
{
    const struct interval tail = {process_window(process).end, end_of_recording(process)};
    AUTO_BLAME struct blame blame = {process};
    struct note *note = context;

    if (process->steps.pace.count == 0 || process->core_count == 0 || tail.end <= tail.start ||
        !has_stopped(process, tail))
        return;
    blame_add(&blame, tail);
    if (blame.kinds[TASK_COMPILE].spent_ps > 0)
        return;
    note->silent_ps = (double)(MIN(process->stop_call, process->trace.end) - tail.start);
    note->percent = percent_of(note->silent_ps, (double)interval_length(process->trace));
    note->has_markers = process->markers.count > 0;
    note->last_step = note->has_markers ? process->markers.all[process->markers.count - 1].number : 0;
    note->cause = blame_take_worst(&blame);
    note->waits = note->cause.kind == TASK_WAIT ||
                  process_usage(process, tail).collective > (double)interval_length(tail) / 2;
    if (note->cause.ps < (double)interval_length(tail) / 2)
        cause_clear(&note->cause);
}

/* Positive if a is likelier than b to be the stuck host. The other hosts go on dispatching until they need
 * that one, so they reach a later step, and then wait. */
static int suspicion(const struct note *a, const struct note *b)
{
    if (a->has_markers && b->has_markers && a->last_step != b->last_step)
        return ORDER(b->last_step, a->last_step);
    return ORDER(b->waits, a->waits);
}

static void report_stall(struct report *report, void *const *notes)
{
    const struct note *suspect = NULL;
    const struct rank *rank = NULL;
    bool is_alone = false;
    struct phrase where = {""};

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        if (note->percent < LEAST_PERCENT || report->ranks[i]->lost_events ||
            !rank_has_devices(report, report->ranks[i]))
            continue;

        const int order = suspect ? suspicion(note, suspect) : 1;

        is_alone = order > 0 || (is_alone && order < 0);
        if (order > 0) {
            suspect = note;
            rank = report->ranks[i];
        }
    }
    if (!suspect)
        return;

    const struct cause *cause = &suspect->cause;

    if (is_alone && cause->name)
        TEXT_PRINT(where.text, ": %.128s is %s%s", report_has_hosts(report) ? rank->host->name : "the host",
                   cause->kind == TASK_CODE ? "in " : "", PLACE(cause->name, cause->source));
    else if (is_alone && report_has_hosts(report))
        TEXT_PRINT(where.text, ": %.128s stopped first", rank->host->name);
    report_finding(
        report,
        (struct finding){"stalled", false, suspect->percent, is_alone ? rank->host->name : NULL,
                         is_alone ? cause->source : NULL,
                         "Unless the job had finished or was in a long pause, it hangs: look at its stacks."},
        "The job stopped, and made no step in the last %s of the trace%s.", DURATION(suspect->silent_ps),
        where.text);
}

static void clear(void *note)
{
    cause_clear(&((struct note *)note)->cause);
}

const struct pass stall_pass = {sizeof(struct note), study, .report = report_stall, .clear = clear};
