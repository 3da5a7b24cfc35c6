/* A run in the form of a digest, so that recordings are compared and gated as traces are. */
#include "analysis/analysis.h"
#include "analysis/digest.h"
#include "core/base/text.h"
#include "core/base/words.h"

static json_t *breakdown_of(const json_t *step)
{
    const double ms = json_get_number(step, "ms"), busy_ms = json_get_number(step, "busy_ms");

    if (!json_is_number(json_object_get(step, "busy_ms")))
        return json_null();
    return json_pack("{ss so so sf sf so}", "per", "step", "total_ms", json_ms(ms), "compute_ms",
                     json_ms(busy_ms), "collective_ms", 0.0, "copy_ms", 0.0, "idle_ms",
                     json_ms(ms - busy_ms));
}

/* A run that broke off says nothing of the steps that it did not get to. */
static json_t *findings_of(const json_t *run)
{
    const char *state = json_get_text(run, "state");
    json_t *findings = json_array(), *finding;
    size_t index;

    json_array_foreach(json_object_get(run, "findings"), index, finding) {
        if (!is_any(json_get_text(finding, "code"), WORDS("slow_startup", "slow_compile")))
            json_array_append(findings, finding);
    }
    if (!is_any(state, WORDS("finished", "interrupted")) ||
        json_find(json_object_get(run, "warnings"), "code", "partial"))
        json_array_append_new(findings, json_pack("{ss ss sb}", "code", "run_unfinished", "message",
                                                  json_get_text(run, "verdict"), "misleading", true));
    return findings;
}

json_t *digest_of_run(const json_t *run)
{
    const json_t *step = json_object_get(run, "step"), *noise = json_object_get(step, "noise_ms");
    json_t *steps = json_is_object(step) ? json_pack("{sO sO sO ss}", "count", json_object_get(step, "count"),
                                                     "mean_ms", json_object_get(step, "ms"), "median_ms",
                                                     json_object_get(step, "ms"), "source", "recording")
                                         : json_null();
    json_t *summary = json_pack("{so so so sO}", "steps", steps, "breakdown", breakdown_of(step), "findings",
                                findings_of(run), "host_count", json_object_get(run, "host_count"));

    return json_pack("{si so sb sb so* sO}", "version", DIGEST_VERSION, "summary", summary, "of_run", true,
                     "on_cpu", text_equal(json_get_text(run, "platform"), "cpu"), "noise",
                     json_is_number(noise) ? json_pack("{sO sf}", "margin_ms", noise, "phase_ms", 0.0) : NULL,
                     "host_work", json_object_get(run, "host_work"));
}
