#include "analysis/digest.h"

#include <sys/param.h>

#include "analysis/analysis.h"
#include "core/base/text.h"
#include "core/base/words.h"

#define OLD_TOP_OPS 20

static void add_nulls(json_t *object, const char *const *keys)
{
    for (; *keys && json_is_object(object); keys++)
        json_object_set_new(object, *keys, json_null());
}

static void add_nulls_to_rows(json_t *rows, const char *const *keys)
{
    FOREACH_ITEM(row, rows)
        add_nulls(row, keys);
}

static void complete_old_summary(json_t *summary, const json_t *ops)
{
    json_t *top = json_array();

    for (size_t i = 0; i < MIN(json_array_size(ops), OLD_TOP_OPS); i++) {
        const json_t *op = json_array_get(ops, i);

        json_array_append_new(top, json_pack("{sO sO sO sO}", "name", json_array_get(op, OLD_OP_NAME),
                                             "self_ms", json_array_get(op, OLD_OP_SELF_MS), "total_ms",
                                             json_array_get(op, OLD_OP_TOTAL_MS), "count",
                                             json_array_get(op, OLD_OP_COUNT)));
    }
    json_object_set_new(summary, "top_ops", top);
    add_nulls(summary,
              WORDS("verdict", "breakdown", "idle", "categories", "scopes", "utilization", "memory"));
    add_nulls(json_object_get(summary, "steps"), WORDS("mean_ms"));
    add_nulls(json_object_get(summary, "compilations"), WORDS("functions"));
    add_nulls_to_rows(top, WORDS("category", "scope", "source", "program"));
    add_nulls_to_rows(json_object_get(summary, "devices"), WORDS("compute_ms", "collective_ms", "copy_ms"));
    add_nulls_to_rows(json_object_get(summary, "findings"), WORDS("host", "source", "percent"));
}

json_t *digest_summary(const json_t *digest)
{
    json_t *summary = json_deep_copy(json_object_get(digest, "summary"));

    if (digest_is_old(digest))
        complete_old_summary(summary, json_object_get(digest, "ops"));
    return summary;
}

void digest_add_warnings(const json_t *digest, json_t *warnings)
{
    const json_t *findings = json_object_get(json_object_get(digest, "summary"), "findings");

    FOREACH_ITEM(finding, findings) {
        if (json_get_boolean(finding, "misleading"))
            warning_add(warnings, json_get_text(finding, "code"), "%s", json_get_text(finding, "message"));
    }
}

/* A run in the form of a digest, so that recordings are compared and gated as traces are. */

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
    json_t *findings = json_array();

    FOREACH_ITEM(finding, json_object_get(run, "findings")) {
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

    return json_pack("{si so sb sb so* sO sO}", "version", DIGEST_VERSION, "summary", summary, "of_run", true,
                     "on_cpu", text_equal(json_get_text(run, "platform"), "cpu"), "noise",
                     json_is_number(noise) ? json_pack("{sO sf}", "margin_ms", noise, "phase_ms", 0.0) : NULL,
                     "host_work", json_object_get(run, "host_work"), "run", run);
}
