/* What the host did while its devices had nothing to run, and whether that holds up the usual step. */
#include "analysis/passes/pass.h"

/* Of the devices' wait. A smaller row would pass for the cause when the trace does not show the real one. */
#define LEAST_ROW_PERCENT 3

#define MAX_ROWS 20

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

static json_t *rows_to_json(const struct report *report)
{
    AUTO_FREE struct row *rows = NULL;
    json_t *array = json_array();
    size_t count = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct page *page = &report->ranks[i]->books.judged;

        for (size_t j = 0; j < page->idle.count && rank_has_devices(report, report->ranks[i]); j++)
            if (percent_of(page->idle.all[j].ps, ledger_starved(&page->ledger)) >= LEAST_ROW_PERCENT)
                APPEND(rows, count) = (struct row){&page->idle.all[j], i};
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
    double percent;
    const struct rank *rank; /* NULL if it is no finding */
    struct words phrase;     /* "78.2 ms of each step (90%)", or "90% of the time" */
};

static struct toll claim_toll(struct report *report, enum use use)
{
    struct toll toll = {ledger_take(&report->unclaimed, 100, USES(use)), report_worst(report, use)};

    if (toll.percent < LEAST_PERCENT)
        toll.rank = NULL;
    else if (report->slowest && rank_has_devices(report, report->slowest) && !report_judges_edges(report))
        toll.phrase = words_of("%s of each step (%.0f%%)",
                               DURATION_PS(toll.percent / 100 * report->slowest->pace.mean_ps), toll.percent);
    else
        toll.phrase = words_of("%.0f%% of the time", toll.percent);
    return toll;
}

static void check_host(struct report *report)
{
    const struct toll toll = claim_toll(report, USE_HOST);
    const struct rank *rank = toll.rank;

    if (!rank)
        return;

    const struct blamed blamed = blame_causes(&rank->books.host, rank->books.host_ps, toll.percent);
    const bool names_host = report_has_hosts(report);
    struct finding finding = {"host_bound",     false,         toll.percent,
                              rank->host->name, blamed.source, ADVICE_SHOW_HOST};

    if (blamed.cause)
        finding.advice =
            advice_for(blamed.cause, "Make that faster, or do it on another thread while the devices work.");
    else if (rank->has_frames)
        finding.advice =
            "The time is spread over many functions, or spent in the loop's own lines: open the timeline.";
    report_finding(report, finding, "The devices wait for %s for %s%s%s%.128s.",
                   names_host ? "their hosts" : "the host", toll.phrase.text, blamed.phrase.text,
                   names_host ? ", longest on " : "", names_host ? rank->host->name : "");
}

static void check_sync(struct report *report)
{
    const struct toll toll = claim_toll(report, USE_SYNC);

    if (!toll.rank)
        return;

    const struct cause *wait = &toll.rank->books.wait;
    const struct finding finding = {
        "host_sync",
        false,
        toll.percent,
        toll.rank->host->name,
        wait->source,
        toll.rank->has_frames
            ? "Read results a step later, or only every so many steps: float(), print(), np.asarray() and "
              "block_until_ready() all wait."
            : "Look for float(), print(), np.asarray() or block_until_ready() on a result and read it a step "
              "later; a trace with python_tracer_level 1 names the function."};

    report_finding(
        report, finding, "The host waits for a result%s%s before it prepares the next step, which costs %s.",
        wait->name ? " in " : "", wait->name ? PLACE(wait->name, wait->source) : "", toll.phrase.text);
}

static void report_idle(struct report *report, void *const *notes)
{
    (void)notes;
    report_set(report, "idle", rows_to_json(report));
    check_host(report);
    check_sync(report);
}

const struct pass idle_pass = {.report = report_idle};
