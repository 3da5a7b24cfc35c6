/* Whether moving data, within a device or between it and its host, holds the job up. */
#include "analysis/passes/pass.h"
#include "core/model/callee.h"

static void advise_donation(struct report *report, struct finding finding, const struct op_total *copy)
{
    const char *prefix_end = strchr(copy->program, '_');

    finding.advice =
        "Donate it with donate_argnames or donate_argnums of jax.jit, so that it is updated in place.";
    report_finding(
        report, finding,
        "The devices spend %.0f%% of the time on copies, most because %s copies its argument %.80s.",
        finding.percent, PLACE(prefix_end ? prefix_end + 1 : copy->program, copy->source), copy->argument);
}

static void report_copies(struct report *report, void *const *notes)
{
    const struct op_total *copy = report->largest_ops[CATEGORY_COPY],
                          *callback = report->largest_ops[CATEGORY_CALLBACK];
    const bool is_callback = callback && (!copy || callback->self > copy->self);
    const struct op_total *op = is_callback ? callback : copy;
    const double percent = ledger_take(&report->unclaimed, 100, USES(USE_COPY));
    struct finding finding = {"copy_bound", false, percent, .source = op ? op->source : NULL};

    (void)notes;
    if (percent < LEAST_PERCENT)
        return;
    if (op && op->argument && op->program) {
        advise_donation(report, finding, op);
        return;
    }
    finding.advice =
        is_callback ? ADVICE_CALLBACKS
                    : "Keep arrays in the device's memory, offload less to the host's or give such copies "
                      "compute to hide behind, and donate the arguments that a step updates.";
    report_finding(report, finding, "The devices spend %.0f%% of the time waiting for %s%s%s.", percent,
                   is_callback ? "callbacks to the host" : "copies", op ? ", most for " : "",
                   op ? PLACE(op->name, op->source) : "");
}

const struct pass copies_pass = {.report = report_copies};
