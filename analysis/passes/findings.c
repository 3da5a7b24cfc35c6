#include "analysis/passes/findings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/json.h"

#define IDLE_BELOW_PERCENT 50
#define SLOW_HOST_FACTOR 1.25
#define NEAR_LIMIT_BYTES 1500000000

static void report(json_t *findings, const char *code, bool misleading, const char *format, ...) PRINTF(4);

static void report(json_t *findings, const char *code, bool misleading, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(message, sizeof message, format, arguments);
    va_end(arguments);
    json_array_append_new(
        findings, json_pack("{ss ss sb}", "code", code, "message", message, "misleading", misleading));
}

static void check_device_data(const struct survey *survey, bool expect_devices, json_t *findings)
{
    if (survey->saw_accelerator ? survey->device_count == 0 : expect_devices)
        report(findings, "no_device_data", true,
               "The job uses accelerators, but the trace holds no op that ran on one. Trace for over a "
               "second while the job computes, with device_tracer_level 1, and check the keys in "
               "advanced_configuration.");
}

/* Without steps, op times invite a reading as those of a step. Without ops there is nothing to misread. */
static void check_steps(const struct survey *survey, json_t *findings)
{
    if (survey->step_source == STEP_SOURCE_COUNT)
        report(findings, "no_full_step", survey->device_count > 0,
               "The trace shows no whole step. Trace for at least twice the step time, and mark steps with "
               "jax.profiler.StepTraceAnnotation if the job does not.");
}

static void check_losses(const struct survey *survey, json_t *findings)
{
    const struct sighting *events = &survey->dropped_events, *names = &survey->dropped_names,
                          *failure = &survey->profiler_error;

    if (events->host)
        report(findings, "events_dropped", true,
               "The profiler on %.128s lost events%s%s%s, and the gaps look like idle time. Shorten "
               "duration_ms, or record less: on TPU set tpu_trace_mode to TRACE_ONLY_XLA, on GPU raise "
               "gpu_max_activity_api_events.",
               events->host->name, *events->text ? " (" : "", events->text, *events->text ? ")" : "");
    if (failure->host)
        report(findings, "profiler_error", true,
               "The profiler on %.128s reported an error, so part of the trace may be missing: %s. See the "
               "job's log.",
               failure->host->name, failure->text);
    if (names->host)
        report(findings, "names_dropped", true,
               "%.128s on %.128s has too many different names to hold, so some events count as (unnamed). "
               "The file is whole: open it in XProf, or trace less.",
               names->text, names->host->name);
}

static void check_compilations(const struct survey *survey, json_t *findings)
{
    if (survey->compile_count > 0)
        report(findings, "compiled_in_window", false,
               "JAX compiled %" PRIu64 " time%s during the trace, for %.1f ms. If the job was past its "
               "warm-up, an input's shape or a static argument keeps changing: JAX_EXPLAIN_CACHE_MISSES=1 "
               "tells which.",
               survey->compile_count, survey->compile_count == 1 ? "" : "s", survey->compile_ps / PS_PER_MS);
}

static void check_idleness(const struct survey *survey, json_t *findings)
{
    const struct device *idlest = NULL;
    char others[64] = "";
    size_t count = 0;

    for (size_t i = 0; i < survey->device_count; i++) {
        const struct device *device = &survey->devices[i];

        if (device->busy_percent >= IDLE_BELOW_PERCENT)
            continue;
        if (!idlest || device->busy_percent < idlest->busy_percent)
            idlest = device;
        count++;
    }
    if (count > 1)
        TEXT_PRINT(others, ", and %zu more under %d%%", count - 1, IDLE_BELOW_PERCENT);
    if (idlest)
        report(findings, "device_mostly_idle", false,
               "%s on %.128s was busy %.1f%% of the time%s. Look at what the host does in the gaps: loading "
               "data, waiting for results, or Python between steps.",
               idlest->name, idlest->host->name, idlest->busy_percent, others);
}

/* Sets the slowest host against the median of the others. */
static void check_hosts(const struct survey *survey, json_t *findings)
{
    const enum step_source source = survey->step_source;
    AUTO(steps_clear) struct steps others = {0};

    if (source == STEP_SOURCE_COUNT)
        return;

    const struct host *slowest = survey->steps[source].slowest;

    for (size_t i = 0; i < survey->host_count; i++)
        if (survey->hosts[i] != slowest && survey->hosts[i]->steps[source].count > 0)
            steps_add(&others, (int64_t)survey->hosts[i]->steps[source].median_ps);

    const double slow_ps = slowest->steps[source].median_ps;
    const double usual_ps = others.count > 0 ? steps_quantile_ps(&others, 0.5) : 0;

    if (usual_ps > 0 && slow_ps > usual_ps * SLOW_HOST_FACTOR)
        report(findings, "slow_host", false,
               "%.128s takes %.3f ms a step, %.1f times the %.3f ms of the other hosts. Check its input "
               "pipeline, its network, and what else runs on it.",
               slowest->name, slow_ps / PS_PER_MS, slow_ps / usual_ps, usual_ps / PS_PER_MS);
}

static void check_size(const struct survey *survey, json_t *findings)
{
    const struct host *largest = survey->hosts[0];

    for (size_t i = 1; i < survey->host_count; i++)
        if (survey->hosts[i]->bytes > largest->bytes)
            largest = survey->hosts[i];
    if (largest->bytes >= NEAR_LIMIT_BYTES)
        report(findings, "near_size_limit", false,
               "The file of %.128s is %.2f GB, and at 2 GB the profiler writes an empty one. Shorten "
               "duration_ms, or lower host_tracer_level and python_tracer_level.",
               largest->name, (double)largest->bytes / 1e9);
}

json_t *findings_make(const struct survey *survey, bool expect_devices)
{
    json_t *findings = json_array();

    check_device_data(survey, expect_devices, findings);
    check_losses(survey, findings);
    check_steps(survey, findings);
    check_hosts(survey, findings);
    check_compilations(survey, findings);
    check_idleness(survey, findings);
    check_size(survey, findings);
    return findings;
}
