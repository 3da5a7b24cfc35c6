#include "analysis/digest.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/passes/findings.h"
#include "core/base/json.h"

enum {
    TOP_OPS = 20,
    KEPT_OPS = 128,
    KEPT_ROWS = 1024, /* of hosts, and of devices */
};

static const char *const step_source_names[] = {
    [STEPS_LINE] = "steps_line",
    [STEPS_HOST_ANNOTATION] = "host_annotation",
    [STEPS_DOMINANT_MODULE] = "dominant_module",
};

static json_t *ms_of(double ps)
{
    return digest_ms(ps / PS_PER_MS);
}

static json_t *series_to_json(const struct job_steps *job)
{
    const struct steps *steps = &job->steps;
    json_t *points = json_array();

    for (size_t i = 0; i < steps->series.count; i++)
        json_array_append_new(points, ms_of((double)steps->series.points_ps[i]));
    return json_pack("{ss sI so}", "host", job->slowest->name, "steps_per_point",
                     (json_int_t)1 << steps->series.shift, "ms", points);
}

static json_t *steps_to_json(struct survey *survey)
{
    if (survey->step_source == STEP_SOURCE_COUNT)
        return json_null();

    struct job_steps *job = &survey->steps[survey->step_source];
    struct steps *steps = &job->steps;

    return json_pack("{ss sI so so so so}", "source", step_source_names[survey->step_source], "count",
                     (json_int_t)steps->count, "median_ms", ms_of(steps_quantile_ps(steps, 0.5)), "p95_ms",
                     ms_of(steps_quantile_ps(steps, 0.95)), "max_ms", ms_of((double)steps->max_ps), "series",
                     series_to_json(job));
}

static struct host_steps steps_of(const struct survey *survey, const struct host *host)
{
    return survey->step_source < STEP_SOURCE_COUNT ? host->steps[survey->step_source]
                                                   : (struct host_steps){0};
}

static int idlest_first(const void *a, const void *b)
{
    const struct device *x = a, *y = b;

    return (x->busy_percent > y->busy_percent) - (x->busy_percent < y->busy_percent);
}

static json_t *devices_to_json(struct survey *survey)
{
    json_t *rows = json_array();

    if (survey->device_count > KEPT_ROWS)
        qsort(survey->devices, survey->device_count, sizeof *survey->devices, idlest_first);
    for (size_t i = 0; i < MIN(survey->device_count, KEPT_ROWS); i++) {
        const struct device *device = &survey->devices[i];

        json_array_append_new(rows, json_pack("{ss ss so}", "host", device->host->name, "name", device->name,
                                              "busy_percent", digest_percent(device->busy_percent)));
    }
    return rows;
}

static int slowest_first(const void *a, const void *b, void *survey)
{
    const double x = steps_of(survey, a).median_ps, y = steps_of(survey, b).median_ps;

    return (x < y) - (x > y);
}

static json_t *hosts_to_json(struct survey *survey)
{
    /* A copy, since devices point at the hosts. */
    AUTO_FREE struct host *hosts = memory_new(survey->host_count, sizeof *hosts);
    json_t *rows = json_array();

    for (size_t i = 0; i < survey->host_count; i++)
        hosts[i] = *survey->hosts[i];
    if (survey->host_count > KEPT_ROWS)
        qsort_r(hosts, survey->host_count, sizeof *hosts, slowest_first, survey);
    for (size_t i = 0; i < MIN(survey->host_count, KEPT_ROWS); i++) {
        const struct host_steps steps = steps_of(survey, &hosts[i]);

        json_array_append_new(rows, json_pack("{ss so}", "name", hosts[i].name, "median_step_ms",
                                              steps.count > 0 ? ms_of(steps.median_ps) : json_null()));
    }
    return rows;
}

static json_t *ops_to_json(const struct ops *ops)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(ops->count, KEPT_OPS); i++) {
        const struct op *op = &ops->all[i];

        json_array_append_new(rows, json_pack("[s o o I]", op->name, ms_of(op->self_ps), ms_of(op->total_ps),
                                              (json_int_t)op->count));
    }
    return rows;
}

/* On Pathways the steps may be marked on the client alone; the workers then ran as many. */
static json_int_t device_steps(const struct survey *survey)
{
    uint64_t sum = 0;

    if (survey->step_source == STEP_SOURCE_COUNT)
        return 0;
    for (size_t i = 0; i < survey->host_count; i++) {
        const struct host *host = survey->hosts[i];
        const uint64_t own = steps_of(survey, host).count;

        sum += host->device_count * (own > 0 ? own : survey->steps[survey->step_source].steps.count);
    }
    return (json_int_t)sum;
}

static json_t *summary_to_json(struct survey *survey, bool expect_devices)
{
    json_t *summary = json_object();

    json_object_set_new(summary, "events", json_integer((json_int_t)survey->event_count));
    json_object_set_new(summary, "steps", steps_to_json(survey));
    json_object_set_new(summary, "device_count", json_integer((json_int_t)survey->device_count));
    json_object_set_new(summary, "devices", devices_to_json(survey));
    json_object_set_new(summary, "compilations",
                        json_pack("{sI so}", "count", (json_int_t)survey->compile_count, "total_ms",
                                  ms_of(survey->compile_ps)));
    json_object_set_new(summary, "host_count", json_integer((json_int_t)survey->host_count));
    json_object_set_new(summary, "hosts", hosts_to_json(survey));
    json_object_set_new(summary, "findings", findings_make(survey, expect_devices));
    return summary;
}

static int fail_empty(const struct survey *survey, struct error *error)
{
    const char *reason = survey->profiler_error.text, *lead = *reason ? "; the profiler said: " : "";

    if (survey->host_count == 1)
        return FAIL(error, ERROR_EMPTY_TRACE, "%s" XPLANE_SUFFIX " holds no events%s%s",
                    survey->hosts[0]->name, lead, reason);
    return FAIL(error, ERROR_EMPTY_TRACE, "none of the %zu files holds an event%s%s", survey->host_count,
                lead, reason);
}

int digest_make(struct survey *survey, bool expect_devices, json_t **out, struct error *error)
{
    if (survey->event_count == 0)
        return fail_empty(survey, error);
    ops_rank(&survey->ops);
    *out = json_pack("{si so so sI sI}", "version", DIGEST_VERSION, "summary",
                     summary_to_json(survey, expect_devices), "ops", ops_to_json(&survey->ops), "op_count",
                     (json_int_t)survey->ops.count, "device_steps", device_steps(survey));
    return 0;
}

json_t *digest_summary(const json_t *digest)
{
    const json_t *ops = json_object_get(digest, "ops");
    json_t *summary = json_deep_copy(json_object_get(digest, "summary")), *top = json_array();

    for (size_t i = 0; i < MIN(json_array_size(ops), TOP_OPS); i++) {
        const json_t *op = json_array_get(ops, i);

        json_array_append_new(top, json_pack("{sO sO sO sO}", "name", json_array_get(op, OP_NAME), "self_ms",
                                             json_array_get(op, OP_SELF_MS), "total_ms",
                                             json_array_get(op, OP_TOTAL_MS), "count",
                                             json_array_get(op, OP_COUNT)));
    }
    json_object_set_new(summary, "top_ops", top);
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
