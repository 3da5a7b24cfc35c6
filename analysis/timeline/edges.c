/* The two ends of a trace: how far it reaches beyond the whole steps, and whether the job stopped. */
#include "analysis/timeline/blame.h"
#include "analysis/timeline/scan.h"

/* A job has stopped after the longest of these, and of two of its longest steps. */
#define LEAST_SILENCE_PS (500 * PS_PER_MS)
#define LEAST_SILENT_STEPS 5

/* A trace's stop time is taken once the profiler has gathered the events, which takes up to so long. */
#define STOPPING_PS_PER_EVENT 3e6
#define STOPPING_ACCELERATOR_PS (1000 * PS_PER_MS)

void edges_find_recording(struct process *process)
{
    const bool on_cpu = process->platform == PLATFORM_CPU;
    const double stopping_ps =
        STOPPING_PS_PER_EVENT * (double)process->event_count + (on_cpu ? 0 : STOPPING_ACCELERATOR_PS);
    const int64_t silent_until = process->trace.end - (int64_t)MIN(stopping_ps, 1e18);
    const size_t calls_before_ops = spans_from(&process->dispatches, process->busy.start);
    struct interval recording = {process->trace.start, process->last_event};

    /* The recorder's samples go on for as long as the trace does. */
    if (process->sampled.doings.count == 0)
        recording.end = MAX(recording.end, silent_until);
    /* An accelerator's tracer starts after the host's, and misses the work of the first calls. */
    if (!on_cpu && process->core_count > 0 && calls_before_ops > 1)
        recording.start = process->dispatches.all[calls_before_ops - 1].time.start;
    process->recording = interval_overlap(recording, process->between_calls);
}

/* An op of the outermost loop that still ran ops at that time, if nothing ran outside of loops. */
static const struct op *find_looping(const struct process *process, int64_t since)
{
    const struct op *outermost = NULL;

    for (size_t i = 0; i < process->ops.count; i++) {
        const struct op *op = process->ops.all[i];

        if (op->seen.end > since && (!outermost || op->origin.loop_depth < outermost->origin.loop_depth))
            outermost = op;
    }
    return outermost && outermost->origin.loop_depth > 0 ? outermost : NULL;
}

/* A host that runs ahead still makes calls for a while after its devices have stopped. */
static bool gets_nowhere(struct process *process, struct interval tail, struct interval late)
{
    const struct pace *pace = &process->steps.pace;
    const double length = (double)interval_length(tail);
    AUTO_BLAME struct blame blame = {process};

    blame_add(&blame, tail);
    return length >= MAX(LEAST_SILENCE_PS, MAX(LEAST_SILENT_STEPS * pace->median_ps, 2 * pace->max_ps)) &&
           blame_compiling(&blame).spent_ps == 0 &&
           (double)process->last_call < (double)tail.end - MAX(length / 5, 3 * pace->mean_ps) &&
           process->last_run < late.start;
}

void edges_study_end(struct process *process)
{
    const bool has_steps = process->steps.pace.count > 0;
    const struct interval tail = {has_steps ? process_window(process).end : process->recording.start,
                                  process->recording.end};
    const struct interval late = {tail.start + interval_length(tail) / 2, tail.end};
    const struct usage usage = process_usage(process, late);

    if (process->core_count == 0 || tail.end <= tail.start)
        return;
    if (gets_nowhere(process, tail, late)) {
        const struct op *looping = find_looping(process, late.start);

        /* A program that the steps do not run, such as an evaluation's, may well loop for that long. */
        process->looping = looping && (!has_steps || looping->seen.start < tail.start) ? looping : NULL;
        process->has_stopped = has_steps && (process->looping || usage.compute + usage.copy <
                                                                     (double)interval_length(tail) / 100);
    }

    /* An accelerator's tracer also stops first. */
    const size_t unseen_call = spans_from(&process->dispatches, process->busy.end);

    if (process->platform != PLATFORM_CPU && !process->has_stopped && !process->compiles_at_end &&
        unseen_call < process->dispatches.count)
        process->recording.end = MIN(process->recording.end, process->dispatches.all[unseen_call].time.start);
}
