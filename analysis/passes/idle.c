/* What the host did while its devices had nothing to run, and whether that holds the job up.
 *
 * A host that waits for a step's result cannot prepare the next step meanwhile. As much of the devices' wait
 * as that would have hidden is the cost of the sync. The rest is the host's own slowness. */
#include "analysis/passes/pass.h"

#define LEAST_PERCENT 15

/* Of the devices' wait. A smaller row would pass for the cause when the trace does not show the real one. */
#define LEAST_ROW_PERCENT 3

enum {
    ROWS_PER_RANK = 8,
    MAX_ROWS = 20,
};

struct note {
    struct cause rows[ROWS_PER_RANK]; /* over the whole trace */

    /* Within the steps that are no spikes, which are another pass's question, as compiling is. */
    double steps_ps, step_count, starved_ps, host_ps, sync_ps;
    struct cause cause, wait;
};

static void study_step(struct note *note, struct blame *blame, struct interval step)
{
    const struct blame before = *blame;

    blame_add(blame, step);

    const struct cost *wait = &blame->kinds[TASK_WAIT];
    const double compiling_ps = blame->kinds[TASK_COMPILE].starved_ps - before.kinds[TASK_COMPILE].starved_ps;
    const double fetching_ps = wait->starved_ps - before.kinds[TASK_WAIT].starved_ps;
    const double waiting_ps = wait->spent_ps - before.kinds[TASK_WAIT].spent_ps - fetching_ps;
    const double host_ps = fmax(0, blame->starved_ps - before.starved_ps - compiling_ps - fetching_ps);

    note->steps_ps += (double)interval_length(step);
    note->step_count++;
    note->sync_ps += fmin(host_ps, waiting_ps);
    note->host_ps += host_ps - fmin(host_ps, waiting_ps);

    /* On a CPU a result needs no fetching, and such gaps only show that a thread was waiting for a core. */
    if (blame->process->platform != PLATFORM_CPU)
        note->sync_ps += fetching_ps;
}

static void study(void *context, struct process *process)
{
    AUTO_BLAME struct blame in_trace = {process}, in_steps = {process};
    const struct steps *steps = &process->steps;
    struct note *note = context;

    if (process->core_count == 0)
        return;
    blame_add(&in_trace, interval_hull(process->busy, process_window(process)));
    for (size_t i = 0; i < ROWS_PER_RANK; i++) {
        note->rows[i] = blame_take_worst(&in_trace);
        if (percent_of(note->rows[i].ps, in_trace.starved_ps) < LEAST_ROW_PERCENT)
            cause_clear(&note->rows[i]);
    }
    for (size_t i = 0; i < steps->pace.count; i++)
        if ((double)interval_length(step_at(steps, i)) <= steps->pace.spike_ps)
            study_step(note, &in_steps, step_at(steps, i));
    if (steps->pace.count == 0)
        study_step(note, &in_steps, process->busy);
    note->starved_ps = in_steps.starved_ps - in_steps.kinds[TASK_COMPILE].starved_ps;
    note->wait = blame_longest_wait(&in_steps);
    do {
        cause_clear(&note->cause);
        note->cause = blame_take_worst(&in_steps);
    } while (note->cause.name && (note->cause.kind == TASK_COMPILE || note->cause.kind == TASK_WAIT));
}

struct row {
    const struct cause *cause;
    size_t rank;
};

static int longest_first(const void *a, const void *b)
{
    const struct row *x = a, *y = b;

    if (x->cause->ps != y->cause->ps)
        return ORDER(y->cause->ps, x->cause->ps);
    return x->rank != y->rank ? ORDER(x->rank, y->rank) : ORDER(x->cause, y->cause);
}

static json_t *rows_to_json(const struct report *report, void *const *notes)
{
    AUTO_FREE struct row *rows = NULL;
    json_t *array = json_array();
    size_t count = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        for (size_t j = 0;
             j < ROWS_PER_RANK && note->rows[j].name && rank_has_devices(report, report->ranks[i]); j++)
            APPEND(rows, count) = (struct row){&note->rows[j], i};
    }
    SORT(rows, count, longest_first);
    for (size_t i = 0; i < MIN(count, MAX_ROWS); i++)
        json_array_append_new(array, json_pack("{ss ss? ss so}", "name", rows[i].cause->name, "source",
                                               rows[i].cause->source, "host",
                                               report->ranks[rows[i].rank]->host->name, "ms",
                                               json_ps_as_ms(rows[i].cause->ps)));
    return array;
}

/* A cost on the average host, and the host on which it is highest. */
struct toll {
    double sum, ranks, most;
    const struct rank *rank;
    const struct note *note;
};

static void add_toll(struct toll *toll, const struct rank *rank, const struct note *note, double ps)
{
    const double percent = percent_of(ps, note->steps_ps);

    toll->sum += percent;
    toll->ranks++;
    if (percent > toll->most)
        *toll = (struct toll){toll->sum, toll->ranks, percent, rank, note};
}

/* "78.2 ms of each step", or without steps "90% of the time". */
static struct phrase phrase_toll(const struct toll *toll, double ps)
{
    struct phrase phrase;

    if (toll->rank->pace.count > 0)
        TEXT_PRINT(phrase.text, "%s of each step (%.0f%%)", DURATION(ps / toll->note->step_count),
                   toll->most);
    else
        TEXT_PRINT(phrase.text, "%.0f%% of the time", toll->most);
    return phrase;
}

static const char *advice_for(const struct toll *toll, bool is_named)
{
    if (!is_named)
        return toll->rank->has_frames ? "The time is spread over many functions, or spent in the loop's own "
                                        "lines: open the timeline."
                                      : ADVICE_SHOW_HOST;
    if (toll->note->cause.kind == TASK_DISPATCH)
        return "Do more work in each call: jit the whole step, use a larger batch, or run several steps in "
               "one lax.scan.";
    if (toll->note->cause.kind == TASK_UPLOAD)
        return "Put the next batch on the device while this one runs, and keep there what does not change.";
    return "Make that faster, or do it ahead of time on another thread, as a prefetching loader does.";
}

static void check_host(struct report *report, const struct toll *toll)
{
    const struct note *note = toll->note;
    const struct phrase cause = phrase_cause(&note->cause, note->starved_ps);
    const struct finding finding = {"host_bound",
                                    false,
                                    toll->sum / toll->ranks,
                                    toll->rank->host->name,
                                    source_of_cause(&note->cause, note->starved_ps),
                                    advice_for(toll, *cause.text)};

    report_finding(report, finding, "The devices wait for %s%.128s for %s%s.",
                   report_has_hosts(report) ? "their host " : "the host",
                   report_has_hosts(report) ? toll->rank->host->name : "",
                   phrase_toll(toll, note->host_ps).text, cause.text);
}

static void check_sync(struct report *report, const struct toll *toll)
{
    const struct cause *wait = &toll->note->wait;
    const struct finding finding = {
        "host_sync",
        false,
        toll->sum / toll->ranks,
        toll->rank->host->name,
        wait->source,
        toll->rank->has_frames
            ? "Read results a step later, or only every so many steps: float(), print(), np.asarray() and "
              "block_until_ready() all wait."
            : "Look for float(), print(), np.asarray() or block_until_ready() on a result and read it a step "
              "later; a trace with python_tracer_level 1 names the function."};

    report_finding(
        report, finding,
        "The host waits for a result%s%s before it prepares the next step, so the devices idle for %s.",
        wait->name ? " in " : "", wait->name ? PLACE(wait->name, wait->source) : "",
        phrase_toll(toll, toll->note->sync_ps).text);
}

static void report_idle(struct report *report, void *const *notes)
{
    struct toll host = {0}, sync = {0};

    report_set(report, "idle", rows_to_json(report, notes));
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const struct note *note = notes[i];

        /* Lost events look like idle time, and without steps so does a job's start-up. */
        if (!rank_has_devices(report, rank) || rank->lost_events ||
            (rank->pace.count == 0 && (report->slowest || !note->cause.name)))
            continue;
        add_toll(&host, rank, note, note->host_ps);
        add_toll(&sync, rank, note, note->sync_ps);
    }
    if (host.rank && host.sum >= LEAST_PERCENT * host.ranks)
        check_host(report, &host);
    if (sync.rank && sync.sum >= LEAST_PERCENT * sync.ranks)
        check_sync(report, &sync);
}

static void clear(void *context)
{
    struct note *note = context;

    for (size_t i = 0; i < ROWS_PER_RANK; i++)
        cause_clear(&note->rows[i]);
    cause_clear(&note->cause);
    cause_clear(&note->wait);
}

const struct pass idle_pass = {sizeof(struct note), study, .report = report_idle, .clear = clear};
