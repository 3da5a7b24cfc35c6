#include "analysis/digest.h"

#include "analysis/survey.h"

#define OLD_TOP_OPS 20

#define HINT_EMPTY                                                                                          \
    "The job did nothing that the profiler records. If it should have been working, it may hang: an op or " \
    "a wait shows only once it ends. Look at the job's stacks, or trace for longer."

/* worker-2 comes before worker-10. Files of one name come in an order that does not depend on their arrival.
 */
static int by_host(const void *a, const void *b)
{
    const struct rank *x = *(struct rank *const *)a, *y = *(struct rank *const *)b;
    const int order = strverscmp(x->host->name, y->host->name);

    if (x->host == y->host)
        return ORDER(x->number, y->number);
    if (order != 0 || x->host->bytes != y->host->bytes)
        return order != 0 ? order : ORDER(x->host->bytes, y->host->bytes);
    return ORDER((uintptr_t)x->host, (uintptr_t)y->host);
}

static int fail_empty(const struct survey *survey, struct error *error)
{
    const char *reason = "";

    if (survey->hosts[0]->host_tracer_off)
        return FAIL_HINT(error, ERROR_EMPTY_TRACE, ADVICE_HOST_TRACER_OFF,
                         "the trace holds no events, since " CLAIM_HOST_TRACER_OFF);
    for (size_t i = survey->rank_count; i-- > 0;)
        reason = survey->ranks[i]->host->error ? survey->ranks[i]->host->error : reason;

    const char *lead = *reason ? "; the profiler said: " : "";

    if (survey->host_count == 1)
        return FAIL_HINT(error, ERROR_EMPTY_TRACE, HINT_EMPTY,
                         "%s" XPLANE_SUFFIX " holds no events, so the job was idle or in a hang%s%s",
                         survey->hosts[0]->name, lead, reason);
    return FAIL_HINT(error, ERROR_EMPTY_TRACE, HINT_EMPTY,
                     "none of the %zu files holds an event, so the job was idle or in a hang%s%s",
                     survey->host_count, lead, reason);
}

static void run_passes(const struct survey *survey, struct report *report)
{
    void **notes = memory_new(survey->rank_count, sizeof(void *));

    for (size_t i = 0; i < pass_count; i++) {
        for (size_t j = 0; j < survey->rank_count; j++)
            notes[j] = survey->ranks[j]->notes[i];
        passes[i]->report(report, passes[i]->merge ? &survey->merged[i] : notes);
    }
    findings_clear(&report->findings);
    free((void *)notes);
}

int digest_make(struct survey *survey, bool expect_devices, json_t **out, struct error *error)
{
    struct report report = {survey->ranks, survey->rank_count, expect_devices};
    uint64_t event_count = 0, sample_count = 0;

    SORT(survey->ranks, survey->rank_count, by_host);
    for (size_t i = 0; i < survey->host_count; i++) {
        event_count += survey->hosts[i]->event_count;
        sample_count += survey->hosts[i]->sample_count;
    }
    if (event_count == sample_count)
        return fail_empty(survey, error);
    for (size_t i = 0; i < survey->rank_count; i++)
        report.platform = MAX(report.platform, survey->ranks[i]->platform);
    report.summary = json_pack("{sn sI}", "verdict", "events", (json_int_t)event_count);
    report.digest = json_pack("{si so sb}", "version", DIGEST_VERSION, "summary", report.summary, "on_cpu",
                              report.platform == PLATFORM_CPU);
    run_passes(survey, &report);
    *out = report.digest;
    return 0;
}

static void add_nulls(json_t *object, const char *const *keys)
{
    for (; *keys && json_is_object(object); keys++)
        json_object_set_new(object, *keys, json_null());
}

static void add_nulls_to_rows(json_t *rows, const char *const *keys)
{
    json_t *row;
    size_t index;

    json_array_foreach(rows, index, row)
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
    const json_t *findings = json_object_get(json_object_get(digest, "summary"), "findings"), *finding;
    size_t index;

    json_array_foreach(findings, index, finding) {
        if (json_get_boolean(finding, "misleading"))
            warning_add(warnings, json_get_text(finding, "code"), "%s", json_get_text(finding, "message"));
    }
}
