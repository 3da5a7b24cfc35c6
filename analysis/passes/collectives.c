/* Whether communication that no compute hides holds the job up. */
#include "analysis/passes/pass.h"

#define LEAST_PERCENT 30

/* The CPU devices of one host take turns on its cores, and spend the wait for their turn in collectives. */
#define LEAST_PERCENT_ON_SHARED_CORES 70

static void report_collectives(struct report *report, void *const *notes)
{
    const struct op_total *op = report->largest_ops[CATEGORY_COLLECTIVE];
    const double percent = report->straggler ? fmin(100, report->straggler_collective_percent)
                                             : percent_of(report->step.collective, report->step_ps);
    struct finding finding = {"collective_bound", false, percent, .source = op ? op->source : NULL};

    (void)notes;
    if (percent < (report->platform == PLATFORM_CPU && !report_has_hosts(report)
                       ? LEAST_PERCENT_ON_SHARED_CORES
                       : LEAST_PERCENT))
        return;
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
