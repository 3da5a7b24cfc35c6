/* Puts the findings in order of cost, and says in three sentences how slow the job is, why, and what to try.
 */
#include "analysis/passes/pass.h"

static const struct finding *find_doubt(const struct report *report)
{
    for (size_t i = 0; i < report->findings.count; i++)
        if (finding_doubt(&report->findings.all[i]) > 0)
            return &report->findings.all[i];
    return NULL;
}

/* A job that has stopped is told so, whatever slowed it before. */
static const struct finding *find_lead(const struct report *report)
{
    const struct finding *stalled = findings_find(&report->findings, "stalled");

    if (stalled)
        return stalled;
    if (report->findings.count > 0 && report->findings.all[0].percent >= LEAST_PERCENT)
        return &report->findings.all[0];
    return NULL;
}

static void print_pace(const struct report *report, struct buffer *out)
{
    const struct rank *slowest = report->slowest;

    if (!slowest) {
        buffer_print(out, "The trace does not show how long a step takes");
        return;
    }
    buffer_print(out,
                 rank_has_devices(report, slowest) ? "A step takes %s" : "The host starts a step every %s",
                 DURATION_PS(slowest->pace.mean_ps));
    if (slowest->pace.mean_ps > 1.2 * slowest->pace.median_ps)
        buffer_print(out, " on average, though most take %s", DURATION_PS(slowest->pace.median_ps));
    if (slowest->pace.count < 3)
        buffer_print(out, ", going by only %zu step%s", slowest->pace.count, PLURAL(slowest->pace.count));
}

static void print_hotspot(const struct hotspot *hotspot, struct buffer *out)
{
    if (hotspot->kind)
        buffer_print(out, " The costliest %s is %s, with %.0f%% of the ops' time.", hotspot->kind,
                     hotspot->place.text, hotspot->percent);
}

static void print_no_cause(const struct report *report, const struct finding *doubt, struct buffer *out)
{
    const double computing = report->time.usage.compute, idling = 100 - usage_busy(report->time.usage);

    if (doubt) {
        buffer_print(out, ". %s %s", doubt->claim, doubt->advice);
    } else if (!report->hotspot.kind) {
        buffer_print(out, ". The trace holds no op, so it cannot tell where the time goes. Trace the job "
                          "while it computes.");
    } else if (idling >= 50) {
        buffer_print(out,
                     ", and the devices are idle for %.0f%% of it, with no one cause on the host. "
                     "The ops may be too small to keep a device busy: try a larger batch.",
                     idling);
    } else {
        buffer_print(out, ", and %s devices compute for %s%.0f%% of that.",
                     computing >= 50 ? "the job looks healthy: its" : "its", computing >= 50 ? "" : "only ",
                     computing);
        print_hotspot(&report->hotspot, out);
    }
}

/* The lead is the largest loss. One scope's work may take longer still, and the devices may idle for more
 * reasons. */
static void print_context(const struct report *report, const struct finding *lead, struct buffer *out)
{
    const double computing = report->time.usage.compute, idling = 100 - usage_busy(report->time.usage);
    const struct hotspot *hotspot = &report->hotspot;

    if (text_equal(lead->code, "stalled") || !report->slowest || !hotspot->kind)
        return;
    if (hotspot->percent / 100 * usage_busy(report->time.usage) > lead->percent && computing > lead->percent)
        buffer_print(out, ", and the devices compute for %.0f%% of the time, longest in %s", computing,
                     hotspot->place.text);
    else if (is_any(lead->code, WORDS("host_bound", "host_sync")) && idling - lead->percent >= LEAST_PERCENT)
        buffer_print(out, ", and the devices idle for %.0f%% of the time in all", idling);
}

static void report_verdict(struct report *report, void *const *notes)
{
    AUTO_BUFFER struct buffer verdict = {0};

    (void)notes;
    findings_rank(&report->findings);

    const struct finding *lead = find_lead(report), *doubt = find_doubt(report);

    if (!report->slowest && !lead && (doubt || (doubt = findings_find(&report->findings, "no_full_step")))) {
        buffer_print(&verdict, "%s %s", doubt->claim, doubt->advice);
    } else {
        print_pace(report, &verdict);
        if (lead)
            print_context(report, lead, &verdict);
        if (lead && doubt && finding_doubt(doubt) > 1 && report->slowest)
            buffer_print(&verdict, ", though the trace may be incomplete (%s)", doubt->code);
        if (lead)
            buffer_print(&verdict, ". %s %s", lead->claim, lead->advice);
        else
            print_no_cause(report, doubt, &verdict);
    }
    report_set(report, "verdict", json_text(text_trim(verdict.data)));
    report_set(report, "findings", findings_to_json(&report->findings));
}

const struct pass verdict_pass = {.report = report_verdict};
