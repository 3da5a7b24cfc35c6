/* Whether some steps take far longer than the rest, as one that writes a checkpoint does. */
#include "analysis/passes/pass.h"

#define LEAST_PERCENT 5

/* Another program on the same cores can slow a CPU's ops for a while. */
#define LEAST_CPU_COMPUTE_PS (1000 * PS_PER_MS)

struct note {
    size_t count, period; /* the steps from each spike to the next, if that never varies */
    double longest_ps, excess_ps, percent;
    double starved_ps, collective_ps; /* beyond a usual step's */
    struct cause cause;
};

/* A step that compiles is the question of another pass. */
static bool is_spike(struct process *process, size_t index)
{
    const struct pace *pace = &process->steps.pace;
    const struct interval step = step_at(&process->steps, index);
    AUTO_BLAME struct blame blame = {process};

    if ((double)interval_length(step) <= pace->spike_ps)
        return false;
    blame_add(&blame, step);
    return blame.kinds[TASK_COMPILE].spent_ps < ((double)interval_length(step) - pace->median_ps) / 2;
}

static void study(void *context, struct process *process)
{
    const struct pace *pace = &process->steps.pace;
    AUTO_BLAME struct blame spikes = {process}, usual = {process};
    struct note *note = context;
    double usual_collective_ps = 0, usual_count = 0;
    size_t last = 0;

    for (size_t i = 0; i < pace->count; i++) {
        const struct interval step = step_at(&process->steps, i);

        if (!is_spike(process, i))
            continue;
        note->period = note->count == 1 || note->period == i - last ? i - last : 0;
        note->count++;
        note->longest_ps = fmax(note->longest_ps, (double)interval_length(step));
        note->excess_ps += (double)interval_length(step) - pace->median_ps;
        note->collective_ps += process_usage(process, step).collective;
        blame_add(&spikes, step);
        last = i;
    }
    if (note->count == 0)
        return;
    for (size_t i = 0; i < pace->count; i++) {
        if ((double)interval_length(step_at(&process->steps, i)) <= pace->spike_ps) {
            blame_add(&usual, step_at(&process->steps, i));
            usual_collective_ps += process_usage(process, step_at(&process->steps, i)).collective;
            usual_count++;
        }
    }
    blame_subtract(&spikes, &usual, (double)note->count / usual_count);
    note->collective_ps -= usual_collective_ps * (double)note->count / usual_count;
    note->starved_ps = spikes.starved_ps;
    note->cause = blame_take_worst(&spikes);
    note->percent = percent_of(note->excess_ps, (double)interval_length(process_window(process)));
}

static bool is_worth_telling(const struct rank *rank, const struct note *note)
{
    const bool is_noise = rank->platform == PLATFORM_CPU && rank->core_count > 0 &&
                          note->starved_ps < note->excess_ps / 2 && note->longest_ps < LEAST_CPU_COMPUTE_PS;

    return note->percent >= LEAST_PERCENT && !rank->lost_events && !is_noise;
}

static const char *explain(const struct rank *rank, const struct note *note, struct phrase *why)
{
    const struct phrase cause = phrase_cause(&note->cause, note->starved_ps);

    if (rank->core_count == 0)
        return ADVICE_SHOW_HOST;
    if (note->starved_ps >= note->excess_ps / 2) {
        TEXT_PRINT(why->text, ": the devices wait for the host%s", cause.text);
        return *cause.text ? "Do that less often, or on another thread, as asynchronous checkpointing does."
                           : ADVICE_SHOW_HOST;
    }
    if (note->collective_ps >= note->excess_ps / 2) {
        TEXT_PRINT(why->text, ": the devices wait in collectives");
        return "Look for a host that pauses then, and trace all hosts if this trace has only some.";
    }
    TEXT_PRINT(why->text, ": the devices do more work then");
    return "If that is an evaluation, run it less often; the timeline shows which programs ran.";
}

/* When one host pauses, all have the spike. The one whose devices starve is the one that paused. */
static void report_spikes(struct report *report, void *const *notes)
{
    const struct note *worst = NULL;
    const struct rank *rank = NULL;
    struct phrase why = {""}, which;

    for (size_t i = 0; i < report->rank_count && report->slowest; i++) {
        const struct note *note = notes[i];

        if (rank_has_devices(report, report->ranks[i]) == rank_has_devices(report, report->slowest) &&
            is_worth_telling(report->ranks[i], note) && (!worst || note->starved_ps > worst->starved_ps)) {
            worst = note;
            rank = report->ranks[i];
        }
    }
    if (!worst)
        return;
    if (worst->period > 1)
        TEXT_PRINT(which.text, "One step in every %zu takes up to", worst->period);
    else
        TEXT_PRINT(which.text, "%zu of %zu steps took%s", worst->count, rank->pace.count,
                   worst->count > 1 ? " up to" : "");

    const bool is_hosts = worst->starved_ps >= worst->excess_ps / 2;
    const struct finding finding = {"step_spike",
                                    false,
                                    worst->percent,
                                    rank->host->name,
                                    is_hosts ? source_of_cause(&worst->cause, worst->starved_ps) : NULL,
                                    explain(rank, worst, &why)};
    const bool names_host = is_hosts && report_has_hosts(report);

    report_finding(report, finding, "%s %s%s%.128s, which costs %.0f%% of the time%s.", which.text,
                   DURATION(worst->longest_ps), names_host ? " on " : "", names_host ? rank->host->name : "",
                   worst->percent, why.text);
}

static void clear(void *note)
{
    cause_clear(&((struct note *)note)->cause);
}

const struct pass spikes_pass = {sizeof(struct note), study, .report = report_spikes, .clear = clear};
