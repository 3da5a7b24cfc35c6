/* Whether communication that no compute hides holds the job up. */
#include "analysis/passes/pass.h"

/* CPU devices take turns on the cores, and spend the wait for their turn in collectives. */
#define LEAST_PERCENT_ON_CPUS 30
#define LEAST_PERCENT_ON_ONE_HOSTS_CPUS 70

static double least_percent(const struct report *report)
{
    if (report->platform != PLATFORM_CPU)
        return LEAST_PERCENT;
    return report_has_hosts(report) ? LEAST_PERCENT_ON_CPUS : LEAST_PERCENT_ON_ONE_HOSTS_CPUS;
}

static void report_collectives(struct report *report, void *const *notes)
{
    const struct op_total *op = report->largest_ops[CATEGORY_COLLECTIVE];
    const double percent = ledger_take(&report->unclaimed, 100, USES(USE_COLLECTIVE));
    struct finding finding = {"collective_bound", false, percent};

    (void)notes;
    if (percent < least_percent(report))
        return;
    if (report->time.usage.barrier > report->time.usage.collective / 2) {
        finding.advice =
            "Some chips start late: trace all hosts, and look for one whose input or work takes longer.";
        report_finding(
            report, finding,
            "The devices spend %.0f%% of the time waiting for other chips, most of it in barrier-cores.",
            percent);
        return;
    }
    finding.source = op ? op->source : NULL;
    finding.advice =
        report->platform == PLATFORM_CPU
            ? "On CPUs that is often a wait for a free core; else give each device a larger batch, or "
              "shard so that less is exchanged."
            : "Give each device a larger batch, shard so that less is exchanged or over faster links, or "
              "let XLA overlap collectives with compute.";
    report_finding(report, finding,
                   "The devices spend %.0f%% of the time in collectives that no compute hides%s%s.", percent,
                   op ? ", most in " : "", op ? PLACE(op->name, op->source) : "");
}

const struct pass collectives_pass = {.report = report_collectives};
