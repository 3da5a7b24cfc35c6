#include "analysis/passes/pass.h"

const struct pass *const passes[] = {
    &steps_pass, &breakdown_pass,    &ops_pass,       &utilization_pass, &straggler_pass,
    &stall_pass, &compilations_pass, &spikes_pass,    &collectives_pass, &copies_pass,
    &idle_pass,  &samples_pass,      &integrity_pass, &verdict_pass,
};
const size_t pass_count = COUNT(passes);

bool report_has_hosts(const struct report *report)
{
    return report->ranks[0]->host != report->ranks[report->rank_count - 1]->host;
}

void report_set(struct report *report, const char *key, json_t *value)
{
    json_object_set_new(report->summary, key, value);
}

void report_finding(struct report *report, struct finding finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    findings_vadd(&report->findings, finding, format, arguments);
    va_end(arguments);
}

/* The ranks that have devices and steps stand for the job. Failing those, the ones with devices, or with
 * steps. */
static int standing_of(const struct report *report, const struct rank *rank)
{
    return 2 * rank_has_devices(report, rank) + (rank->pace.count > 0);
}

struct ledger report_average(const struct report *report, const struct rank *left_out)
{
    struct ledger sum = {0}, average = {0};
    int best = 0;

    for (size_t i = 0; i < report->rank_count; i++)
        best = MAX(best, standing_of(report, report->ranks[i]));
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const struct ledger *own = &rank->books.judged.ledger;
        const double weight = (double)MAX(1, rank->core_count);

        if (standing_of(report, rank) < best || own->wall <= 0 || (left_out && rank->host == left_out->host))
            continue;

        const double pace =
            rank->pace.count > 0 ? fmin(1, rank_ps_per_run(rank) / rank_ps_per_run(report->slowest)) : 1;

        ledger_mix(&sum, weight * pace / own->wall, own);
        sum.uses[USE_SLACK] += weight * (1 - pace);
        sum.wall += weight * (1 - pace);
    }
    if (sum.wall > 0)
        ledger_mix(&average, 100 / sum.wall, &sum);
    return average;
}

const struct rank *report_worst(const struct report *report, enum use use)
{
    const struct rank *worst = NULL;
    double most = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct rank *rank = report->ranks[i];
        const double percent = ledger_percent(&rank->books.judged.ledger, use);

        if (percent > most && rank_has_devices(report, rank) &&
            !(report->straggler && rank->host == report->straggler->host)) {
            worst = rank;
            most = percent;
        }
    }
    return worst;
}

/* How a finding names what the host was doing, and what would help with that. */

static struct words phrase_task(const struct cause *cause)
{
    return words_of("%s%s", cause->kind == TASK_CODE ? "in " : "", PLACE(cause->name, cause->source));
}

struct blamed blame_causes(const struct causes *causes, double whole_ps, double percent)
{
    double shares[2] = {0};

    for (size_t i = 0; i < MIN(causes->count, COUNT(shares)) && whole_ps > 0; i++)
        shares[i] = fmin(1 - shares[0], causes->all[i].ps / whole_ps);
    if (shares[0] < 0.25)
        return (struct blamed){0};

    struct blamed blamed = {causes->all, causes->all->source};

    if (shares[1] * percent >= LEAST_PERCENT)
        blamed.phrase =
            words_of(": %.0f%% %s, and %.0f%% %s", shares[0] * percent, phrase_task(&causes->all[0]).text,
                     shares[1] * percent, phrase_task(&causes->all[1]).text);
    else
        blamed.phrase =
            words_of(", %s of it %s", shares[0] > 0.5 ? "most" : "much", phrase_task(causes->all).text);
    return blamed;
}

const char *advice_for(const struct cause *cause, const char *general)
{
    static const char *const by_kind[TASK_KIND_COUNT] = {
        [TASK_WAIT] =
            "The runtime spends that time launching programs and moving arrays: do more work in each call, "
            "keep its arguments on the devices, and fetch less.",
        [TASK_DISPATCH] =
            "Do more work in each call: jit the whole step, use a larger batch, or run several steps "
            "in one lax.scan.",
        [TASK_UPLOAD] =
            "Put the next batch on the device while this one runs, and keep there what does not change.",
    };

    if (by_kind[cause->kind])
        return by_kind[cause->kind];
    return callee_advice(cause->callee) ? callee_advice(cause->callee) : general;
}
