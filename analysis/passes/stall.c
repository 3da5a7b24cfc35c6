/* Whether the job stopped during the trace. An event is recorded when it ends, so a hang leaves only silence,
 * or the ops of a loop that a device never leaves. */
#include "analysis/passes/pass.h"

#define ADVICE_LOOP "See what keeps its condition true, such as a NaN or an infinity, and bound its rounds."

struct note {
    bool has_markers, waits;
    uint32_t last_step;
    bool is_looping;
    char *loop; /* its source, if that is known */
};

static void study(void *context, struct process *process)
{
    const struct interval tail = {process_window(process).end, process->recording.end};
    const struct spans *markers = &process->markers;
    struct note *note = context;

    note->has_markers = markers->count > 0;
    note->last_step = note->has_markers ? markers->all[markers->count - 1].number : 0;
    note->waits =
        process->has_stopped && process_usage(process, tail).collective > (double)interval_length(tail) / 2;
    note->is_looping = process->looping != NULL;
    if (process->looping) {
        const struct origin *origin = &process->looping->origin;

        note->loop = text_copy(origin->loop ? origin->loop : origin->source);
    }
}

struct suspect {
    const struct rank *rank;
    const struct note *note;
    const struct cause *cause; /* what its host did for most of the silence, or NULL */
    bool is_alone;
};

static struct suspect suspect_of(const struct rank *rank, const struct note *note)
{
    const struct causes *idle = &rank->books.stall;
    const bool tells = idle->count > 0 && idle->all->ps >= rank->books.judged.ledger.uses[USE_STALL] / 2;

    return (struct suspect){rank, note, tells ? idle->all : NULL, true};
}

static bool waits(const struct suspect *suspect)
{
    return suspect->note->waits || (suspect->cause && suspect->cause->kind == TASK_WAIT);
}

/* Positive if a is likelier than b to be the stuck host. The other hosts go on dispatching until they need
 * that one, so they reach a later step, and then wait. */
static int suspicion(const struct suspect *a, const struct suspect *b)
{
    if (a->note->is_looping || b->note->is_looping)
        return ORDER(a->note->is_looping, b->note->is_looping);
    if (a->note->has_markers && b->note->has_markers && a->note->last_step != b->note->last_step)
        return ORDER(b->note->last_step, a->note->last_step);
    return ORDER(waits(b), waits(a));
}

/* In a trace that begins during the hang, a loop may just be a long program, unless other hosts wait
 * meanwhile. */
static bool has_stopped(const struct report *report, const struct rank *rank, const struct note *note,
                        bool some_are_silent)
{
    if (!report->slowest)
        return note->is_looping && some_are_silent;
    return rank_has_devices(report, rank) && rank->books.judged.ledger.uses[USE_STALL] > 0;
}

static struct suspect find_suspect(const struct report *report, void *const *notes)
{
    struct suspect likeliest = {0};
    bool some_are_silent = false;

    for (size_t i = 0; i < report->rank_count; i++) {
        if (report->ranks[i]->compiles_at_end)
            return likeliest;
        some_are_silent |=
            report->ranks[i]->core_count == 0 && report->ranks[i]->platform == report->platform;
    }
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct suspect one = suspect_of(report->ranks[i], notes[i]);

        if (!has_stopped(report, one.rank, one.note, some_are_silent))
            continue;

        const int order = likeliest.rank ? suspicion(&one, &likeliest) : 1;

        likeliest = order > 0 ? one : likeliest;
        likeliest.is_alone &= order != 0;
    }
    return likeliest;
}

/* Fills in what is known of the stuck host, and says where it is. */
static struct words locate(const struct report *report, const struct suspect *suspect,
                           struct finding *finding)
{
    const bool names_host = suspect->is_alone && report_has_hosts(report);
    const char *host = suspect->rank->host->name;
    const struct cause *cause = suspect->cause;
    struct words where = {""};

    finding->host = suspect->is_alone ? host : NULL;
    if (suspect->note->is_looping) {
        finding->source = suspect->note->loop;
        finding->advice = ADVICE_LOOP;
        where = words_of(": %s%.128s never leaves %s", names_host ? "the device of " : "a device",
                         names_host ? host : "", PLACE("a loop", finding->source));
    } else if (suspect->is_alone && cause) {
        finding->source = cause->source;
        where = words_of(": %.128s is %s%s", names_host ? host : "the host",
                         cause->kind == TASK_CODE ? "in " : "", PLACE(cause->name, cause->source));
    } else if (names_host) {
        where = words_of(": %.128s stopped first", host);
    }
    return where;
}

static void report_stall(struct report *report, void *const *notes)
{
    const struct suspect suspect = find_suspect(report, notes);
    struct finding finding = {
        "stalled",
        .advice = "Unless the job had finished or was in a long pause, it hangs: look at its stacks."};

    if (!suspect.rank)
        return;

    const struct ledger *own = &suspect.rank->books.judged.ledger;
    const struct words where = locate(report, &suspect, &finding);

    if (report->slowest) {
        finding.percent = ledger_take(&report->unclaimed, ledger_percent(own, USE_STALL),
                                      USES(USE_STALL, USE_UNKNOWN, USE_SLACK, USE_COLLECTIVE));
        report_finding(report, finding, "The job stopped, and made no step in the last %s of the trace%s.",
                       DURATION_PS(own->uses[USE_STALL]), where.text);
    } else {
        finding.percent = 100;
        report->unclaimed = (struct ledger){0};
        report_finding(report, finding, "The job made no step, and some hosts ran nothing%s.", where.text);
    }
}

static void clear(void *note)
{
    free(((struct note *)note)->loop);
}

const struct pass stall_pass = {sizeof(struct note), study, .report = report_stall, .clear = clear};
