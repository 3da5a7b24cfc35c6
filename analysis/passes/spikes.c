/* Whether some steps take far longer than the rest, as one that writes a checkpoint does. */
#include "analysis/passes/pass.h"

/* The part of a rank's pauses in which its devices wait for their own host. At an end of the trace that is
 * all. */
static double starved_ps(const struct books *books)
{
    return books->spikes.starved_ps + books->judged.ledger.uses[USE_PAUSE] -
           books->parts[PART_STEPS].ledger.uses[USE_PAUSE];
}

/* When one host pauses, all have the spike. The one whose devices starve is the one that paused. */
static const struct rank *find_paused(const struct report *report)
{
    const struct rank *paused = NULL;

    for (size_t i = 0; i < report->rank_count && report->slowest; i++) {
        const struct rank *rank = report->ranks[i];

        if (rank_has_devices(report, rank) == rank_has_devices(report, report->slowest) &&
            ledger_percent(&rank->books.judged.ledger, USE_PAUSE) >= LEAST_PERCENT &&
            (!paused || starved_ps(&rank->books) > starved_ps(&paused->books)))
            paused = rank;
    }
    return paused;
}

static struct words phrase_steps(const struct rank *rank)
{
    const struct books *books = &rank->books;
    const struct spikes *spikes = &books->spikes;

    if (spikes->count == 0)
        return words_of("Before or after its whole steps the job pauses for %s",
                        DURATION_PS(books->judged.ledger.uses[USE_PAUSE]));
    if (spikes->period > 1)
        return words_of("One step in every %zu takes up to %s", spikes->period,
                        DURATION_PS(spikes->longest_ps));
    return words_of("%zu of %zu steps took%s %s", spikes->count, rank->pace.count,
                    spikes->count > 1 ? " up to" : "", DURATION_PS(spikes->longest_ps));
}

/* Fills in the advice and the source, and says why the steps are long. */
static struct words explain(const struct report *report, const struct rank *rank, struct finding *finding)
{
    const struct books *books = &rank->books;
    const double all_ps = books->judged.ledger.uses[USE_PAUSE];
    const struct blamed blamed = blame_causes(&books->judged.pauses, all_ps, finding->percent);
    struct words why = {""};

    finding->advice = ADVICE_SHOW_HOST;
    if (rank->core_count == 0)
        return why;
    if (starved_ps(books) >= all_ps / 2) {
        why = words_of(" in a wait for %.128s%s", report_has_hosts(report) ? rank->host->name : "the host",
                       blamed.phrase.text);
        finding->source = blamed.source;
        if (blamed.cause)
            finding->advice = advice_for(blamed.cause, "Do that less often, or on another thread.");
    } else if (books->spikes.collective_ps >= all_ps / 2) {
        why = words_of(" in collectives");
        finding->advice =
            "Look for a host that pauses then, and trace all hosts if this trace has only some.";
    } else {
        why = words_of(" in more work for the devices");
        finding->advice =
            "If that is an evaluation, run it less often; the timeline shows which programs ran.";
    }
    return why;
}

static void report_spikes(struct report *report, void *const *notes)
{
    const struct rank *rank = find_paused(report);

    (void)notes;
    if (!rank)
        return;

    const double wanted = ledger_percent(&rank->books.judged.ledger, USE_PAUSE);
    struct finding finding = {
        "step_spike", false,
        ledger_take(&report->unclaimed, wanted, USES(USE_PAUSE, USE_UNKNOWN, USE_SLACK, USE_COLLECTIVE)),
        rank->host->name};
    const struct words why = explain(report, rank, &finding);

    if (finding.percent >= LEAST_PERCENT)
        report_finding(report, finding, "%s, which costs %.0f%% of the time%s.", phrase_steps(rank).text,
                       finding.percent, why.text);
}

const struct pass spikes_pass = {.report = report_spikes};
