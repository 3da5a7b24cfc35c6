/* Which host the others wait for. The one that arrives last at a collective waits least in it, so no two
 * clocks need to agree. Hosts that share no collective are set against each other by their step times. */
#include "analysis/passes/pass.h"

#define LEAST_PERCENT_ON_CPUS 10 /* which wait for their turn on a core in collectives too */
#define LEAST_PERCENT_OF_FEW_STEPS 30
#define FEW_STEPS 5
#define SLOW_FACTOR 1.25

/* Shares of the usual step, in percent. */
struct note {
    double wait_low, wait, wait_high; /* quartiles, on the device that waits least */
    double compute, starved;
    double step_low_ps; /* the lower quartile of the steps */

    /* These two are known only on a CPU. */
    bool keeps_own_pace; /* the main thread made one call for each run, and did not wait for the runs */
    double blocked;      /* the main thread's share of the time in waits and dispatches */
};

static void study_device(struct note *note, struct process *process, struct device *device, bool is_first)
{
    const struct pace *pace = &process->steps.pace;
    AUTO_FREE double *waits = memory_new(pace->count, sizeof *waits);

    for (size_t i = 0; i < pace->count; i++)
        waits[i] = percent_of(activity_during(&device->activity, step_at(&process->steps, i)).collective,
                              pace->median_ps);

    const double wait = quantile(waits, pace->count, 0.5);

    if (!is_first && wait >= note->wait)
        return;
    note->wait = wait;
    note->wait_low = quantile(waits, pace->count, 0.25);
    note->wait_high = quantile(waits, pace->count, 0.75);
    note->compute = percent_of(activity_during(&device->activity, process_window(process)).compute,
                               (double)interval_length(process_window(process)));
}

static double spread_of(double *values, size_t count)
{
    return quantile(values, count, 0.75) - quantile(values, count, 0.25);
}

/* Some waits leave no event, such as block_until_ready() of several arrays. A thread that waits makes each
 * call a steady time after the last run's end, and one that does not, a steady time after its last call. */
static bool follows_the_runs(const struct span *runs, const struct span *calls, size_t count, double step_ps)
{
    AUTO_FREE double *after_run = memory_new(count, sizeof *after_run),
                     *after_call = memory_new(count, sizeof *after_call);
    size_t next = 1, pairs = 0;

    for (size_t i = 0; i < count; i++) {
        while (next < count && calls[next].time.start < runs[i].time.end)
            next++;
        if (next == count)
            break;
        after_run[pairs] = (double)(calls[next].time.start - runs[i].time.end);
        after_call[pairs++] = (double)(calls[next].time.start - calls[next - 1].time.start);
    }
    return spread_of(after_run, pairs) <
           spread_of(after_call, pairs) / (quantile(after_run, pairs, 0.5) < step_ps / 10 ? 1 : 3);
}

static void study_main_thread(struct note *note, struct process *process)
{
    const struct interval window = process_window(process);
    const struct spans *runs = &process->devices[0]->runs.list, *calls = &process->dispatches;
    const size_t first_run = spans_from(runs, window.start),
                 run_count = spans_from(runs, window.end) - first_run;
    const size_t first_call = spans_from(calls, window.start),
                 call_count = spans_from(calls, window.end) - first_call;
    const size_t count = MIN(run_count, call_count);
    AUTO_BLAME struct blame blame = {process};

    blame_add(&blame, window);
    note->keeps_own_pace = count > 0 && MAX(run_count, call_count) <= count + 1 + count / 20 &&
                           !follows_the_runs(runs->all + first_run, calls->all + first_call, count,
                                             process->steps.pace.median_ps);
    note->blocked = percent_of(blame.kinds[TASK_WAIT].spent_ps + blame.kinds[TASK_DISPATCH].spent_ps,
                               (double)interval_length(window));
}

static void study(void *context, struct process *process)
{
    const struct pace *pace = &process->steps.pace;
    const struct interval window = process_window(process);
    struct note *note = context;

    if (pace->count == 0)
        return;
    note->step_low_ps = pace->median_ps - 0.675 * pace->spread_ps;
    note->starved = percent_of(process_starved_ps(process, window), (double)interval_length(window));
    for (size_t i = 0; i < process->core_count && usage_busy(process_usage(process, window)) > 0; i++)
        study_device(note, process, process->devices[i], i == 0);
    if (process->platform == PLATFORM_CPU && process->core_count > 0 && note->wait > 0)
        study_main_thread(note, process);
}

/* One rank, and the median of those on other hosts. */
struct contrast {
    const struct rank *rank;
    const struct note *own;
    struct note usual;
    double usual_ps, usual_mean_ps; /* for as many runs as the rank's step has */
    size_t others, unhindered;
};

static bool takes_part(const struct report *report, const struct rank *rank)
{
    return rank->pace.count >= 2 &&
           rank_has_devices(report, rank) == rank_has_devices(report, report->slowest);
}

static struct contrast contrast_of(const struct report *report, void *const *notes, size_t index)
{
    struct contrast contrast = {report->ranks[index], notes[index]};
    double *const medians[] = {&contrast.usual.wait,    &contrast.usual.wait_low, &contrast.usual.compute,
                               &contrast.usual.starved, &contrast.usual_ps,       &contrast.usual_mean_ps};
    AUTO_FREE double *columns = memory_new(COUNT(medians) * report->rank_count, sizeof *columns);

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const struct note *note = notes[i];

        if (!takes_part(report, rank) || rank->host == contrast.rank->host)
            continue;

        const double scale = (double)contrast.rank->pace.runs_per_step / (double)rank->pace.runs_per_step;
        const double row[] = {note->wait,
                              note->wait_low,
                              note->compute,
                              note->starved,
                              scale * rank->pace.median_ps,
                              scale * rank->pace.mean_ps};

        for (size_t j = 0; j < COUNT(row); j++)
            columns[j * report->rank_count + contrast.others] = row[j];
        contrast.others++;
        contrast.unhindered += note->keeps_own_pace && note->blocked < (note->wait - contrast.own->wait) / 2;
    }
    for (size_t j = 0; j < COUNT(medians); j++)
        *medians[j] = quantile(columns + j * report->rank_count, contrast.others, 0.5);
    return contrast;
}

/* Says why the host is slow, as far as its own trace shows. Its cost, here a percentage of the usual step, is
 * what the other hosts lose. From then on they alone stand for the job, so that its own slowness is not
 * counted again. */
static struct finding finding_for(struct report *report, const struct contrast *contrast, double percent,
                                  struct words *why)
{
    const struct rank *rank = contrast->rank;
    const double computing = contrast->own->compute - contrast->usual.compute;
    const double starving = contrast->own->starved - contrast->usual.starved;
    const struct books *books = &rank->books;
    const struct blamed blamed = blame_causes(&books->host, books->host_ps, 0);
    const double usual_share = (double)rank->pace.count * rank->pace.median_ps / books->judged.ledger.wall;
    struct finding finding = {"slow_host", .host = rank->host->name,
                              .advice = "Check its input pipeline, its network, and what else runs on it."};

    report->straggler = rank;
    report->unclaimed = report_average(report, rank);
    finding.percent = ledger_take(&report->unclaimed, percent * usual_share, USES(USE_SLACK, USE_COLLECTIVE));
    if (computing > starving && computing >= LEAST_PERCENT) {
        *why = words_of(": its device computes for longer");
        finding.advice =
            "Check whether it gets more work than the others, and whether its device is throttled or shared.";
    } else if (starving >= LEAST_PERCENT) {
        *why = words_of(": its devices have no work meanwhile%s", blamed.phrase.text);
        finding.source = blamed.source;
        if (blamed.cause)
            finding.advice = "Find out why that is slower there: check the host's data, its disk and what "
                             "else runs on it.";
        else if (!rank->has_frames)
            finding.advice = "Check its input pipeline and its disk; a trace with python_tracer_level 1 "
                             "names the function.";
    }
    return finding;
}

/* A host that starts each step a little later also waits least. That costs nothing while the others' loops go
 * on unhindered. */
static bool check_waits(struct report *report, const struct contrast *contrast)
{
    const double lead = contrast->usual.wait - contrast->own->wait;
    const double least = report->platform == PLATFORM_CPU ? LEAST_PERCENT_ON_CPUS : LEAST_PERCENT;
    const size_t steps = contrast->rank->pace.count;
    const double ratio = contrast->usual_ps / contrast->rank->pace.median_ps;
    const bool is_in_step = ratio <= SLOW_FACTOR && ratio >= 1 / SLOW_FACTOR;
    struct words why = {""};

    if (lead < (steps < FEW_STEPS ? LEAST_PERCENT_OF_FEW_STEPS : least) ||
        contrast->usual.wait_low - contrast->own->wait_high < lead / 2 ||
        2 * contrast->unhindered >= contrast->others || !is_in_step)
        return false;

    const struct finding finding = finding_for(report, contrast, lead, &why);

    report_finding(report, finding, "The other hosts wait %s a step for %.128s in collectives%s.",
                   DURATION_PS(lead / 100 * contrast->rank->pace.median_ps), contrast->rank->host->name,
                   why.text);
    return true;
}

/* A host whose steps are longer because it waits in collectives is not the slow one. */
static void check_pace(struct report *report, const struct contrast *contrast)
{
    const struct pace *pace = &contrast->rank->pace;
    const double excess_ps = pace->median_ps - contrast->usual_ps;
    const double waiting_ps =
        (contrast->own->wait * pace->median_ps - contrast->usual.wait * contrast->usual_ps) / 100;
    struct words why = {""};

    if (contrast->others == 0 || contrast->usual_ps <= 0 ||
        contrast->own->step_low_ps <= SLOW_FACTOR * contrast->usual_ps ||
        pace->mean_ps <= SLOW_FACTOR * contrast->usual_mean_ps || waiting_ps > excess_ps / 2)
        return;

    const struct finding finding =
        finding_for(report, contrast, percent_of(excess_ps, pace->median_ps), &why);

    report_finding(report, finding, "%.128s takes %s a step, %.1f times the %s of the other hosts%s.",
                   contrast->rank->host->name, DURATION_PS(pace->median_ps),
                   pace->median_ps / contrast->usual_ps, DURATION_PS(contrast->usual_ps), why.text);
}

static void report_straggler(struct report *report, void *const *notes)
{
    const struct note *least = NULL;
    size_t waits_least = 0, slowest = 0;

    if (!report->slowest || !takes_part(report, report->slowest))
        return;
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        if (report->ranks[i] == report->slowest)
            slowest = i;
        /* A host that lost events may have lost its waits. */
        if (takes_part(report, report->ranks[i]) && !report->ranks[i]->lost_events &&
            (!least || note->wait < least->wait)) {
            least = note;
            waits_least = i;
        }
    }

    const struct contrast by_wait = contrast_of(report, notes, waits_least),
                          by_pace = contrast_of(report, notes, slowest);

    if (!least || !check_waits(report, &by_wait))
        check_pace(report, &by_pace);
}

const struct pass straggler_pass = {sizeof(struct note), study, .report = report_straggler};
