#include "analysis/passes/pass.h"

const struct pass *const passes[] = {
    &steps_pass,       &breakdown_pass, &ops_pass,          &utilization_pass, &straggler_pass,
    &collectives_pass, &copies_pass,    &compilations_pass, &idle_pass,        &spikes_pass,
    &stall_pass,       &integrity_pass, &verdict_pass,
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
    char claim[1536];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(claim, sizeof claim, format, arguments);
    va_end(arguments);
    finding.claim = text_copy(claim);
    APPEND(report->findings, report->finding_count) = finding;
}

static bool is_telling(const struct cause *cause, double starved_ps)
{
    return cause->name && cause->ps >= starved_ps / 4;
}

struct phrase phrase_cause(const struct cause *cause, double starved_ps)
{
    const double percent = percent_of(cause->ps, starved_ps);
    const char *in = cause->kind == TASK_CODE ? "in " : "";
    struct phrase phrase = {""};

    if (is_telling(cause, starved_ps) && percent > 60)
        TEXT_PRINT(phrase.text, ", most of it %s%s", in, PLACE(cause->name, cause->source));
    else if (is_telling(cause, starved_ps))
        TEXT_PRINT(phrase.text, ", %.0f%% of it %s%s", percent, in, PLACE(cause->name, cause->source));
    return phrase;
}

const char *source_of_cause(const struct cause *cause, double starved_ps)
{
    return is_telling(cause, starved_ps) ? cause->source : NULL;
}
