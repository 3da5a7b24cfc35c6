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
