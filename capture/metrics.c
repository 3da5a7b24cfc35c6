/* Label values are constants or targets' names, which need no escaping and are limited in number. */
#include "capture/tracing.h"

#include <inttypes.h>

#include "capture/targets/agents/agents.h"
#include "capture/targets/chronicle.h"

static void declare(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_print(out, "# HELP pathprof_%s %s\n# TYPE pathprof_%s %s\n", name, help, name, type);
}

static void render_one(struct buffer *out, const char *name, const char *type, const char *help,
                       uint64_t value)
{
    declare(out, name, type, help);
    buffer_print(out, "pathprof_%s %" PRIu64 "\n", name, value);
}

static void render_histogram(struct buffer *out, const char *name, const char *help,
                             const struct histogram *histogram)
{
    declare(out, name, "histogram", help);
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        buffer_print(out, "pathprof_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                     (double)histogram_bounds_ms[i] / SECOND_MS, histogram->up_to[i]);
    buffer_print(out, "pathprof_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, histogram->count);
    buffer_print(out, "pathprof_%s_sum %.3f\n", name, (double)histogram->sum_ms / SECOND_MS);
    buffer_print(out, "pathprof_%s_count %" PRIu64 "\n", name, histogram->count);
}

static void render_traces(struct buffer *out, const struct tracing *tracing)
{
    const struct statistics *statistics = engine_statistics(tracing->engine);

    declare(out, "traces_total", "counter", "Traces that have ended.");
    for (enum trace_state state = TRACE_SUCCEEDED; state < TRACE_STATE_COUNT; state++)
        for (enum trace_source source = SOURCE_API; source < SOURCE_COUNT; source++)
            buffer_print(out, "pathprof_traces_total{state=\"%s\",source=\"%s\"} %" PRIu64 "\n",
                         trace_state_name(state), trace_source_name(source),
                         statistics->ended[state][source]);
    declare(out, "live_traces", "gauge", "Traces that have not ended.");
    for (enum trace_state state = TRACE_QUEUED; state < TRACE_SUCCEEDED; state++)
        buffer_print(out, "pathprof_live_traces{state=\"%s\"} %zu\n", trace_state_name(state),
                     statistics->live[state]);
    render_histogram(out, "trace_start_seconds", "From a trace's turn to its first host tracing.",
                     &statistics->time_to_start);
    render_histogram(out, "trace_collect_seconds", "From the end of a capture to its success.",
                     &statistics->time_to_collect);
    render_one(out, "trace_bytes_total", "counter", "Bytes in the files of traces that have ended.",
               statistics->bytes);
    declare(out, "triggers_skipped_total", "counter", "Alerts and rules that took no trace.");
    for (enum skip skip = SKIP_RESOLVED; skip < SKIP_COUNT; skip++)
        buffer_print(out, "pathprof_triggers_skipped_total{reason=\"%s\"} %" PRIu64 "\n", skip_name(skip),
                     tracing->budget.skipped[skip]);
}

static void render_targets(struct buffer *out, const struct targets *targets)
{
    uint64_t agents = 0;

    declare(out, "target_info", "gauge", "The targets that are known.");
    FOREACH_TARGET(target, targets) {
        agents += roster_connected_count(target->roster);
        buffer_print(out, "pathprof_target_info{target=\"%s\",kind=\"%s\"} 1\n", target->name,
                     schedule_driver(target->schedule)->kind);
    }
    render_one(out, "agents_connected", "gauge", "Agents that are connected, one for each host.", agents);
    declare(out, "step_seconds", "gauge", "The mean of a job's steps in its last minute.");
    FOREACH_TARGET(target, targets) {
        const double step_ms = job_judgement(target->health)->step_ms;

        if (step_ms > 0 && roster_connected_count(target->roster) > 0)
            buffer_print(out, "pathprof_step_seconds{target=\"%s\"} %g\n", target->name, step_ms / SECOND_MS);
    }
}

static void render_health(struct buffer *out, const struct targets *targets)
{
    declare(out, "seconds_since_step", "gauge", "Since a connected job began its latest step.");
    FOREACH_TARGET(target, targets) {
        const double seconds = job_seconds_since_step(target->health, targets_now_ms(targets));

        if (seconds >= 0)
            buffer_print(out, "pathprof_seconds_since_step{target=\"%s\"} %.3f\n", target->name, seconds);
    }
    declare(out, "target_health", "gauge", "1 for the health that a target has, and 0 for the others.");
    FOREACH_TARGET(target, targets) {
        const enum health now = job_judgement(target->health)->health;

        for (enum health health = 0; target->health && health < HEALTH_COUNT; health++)
            buffer_print(out, "pathprof_target_health{target=\"%s\",health=\"%s\"} %d\n", target->name,
                         health_names[health], health == now);
    }
    declare(out, "incidents_total", "counter", "Incidents that have begun. A repeat is not a new one.");
    FOREACH_TARGET(target, targets) {
        for (enum incident_kind kind = INCIDENT_SLOW_STEP; target->health && kind < INCIDENT_KIND_COUNT;
             kind++)
            buffer_print(out, "pathprof_incidents_total{target=\"%s\",kind=\"%s\"} %" PRIu64 "\n",
                         target->name, incident_kind_names[kind], target->incident_counts[kind]);
    }
}

static void render_runs(struct buffer *out, const struct targets *targets)
{
    declare(out, "run_seconds_total", "counter",
            "The time of a target's runs, by the heading of their accounts.");
    FOREACH_TARGET(target, targets) {
        for (enum heading heading = 0; target->chronicle && heading < HEADING_COUNT; heading++)
            buffer_print(out, "pathprof_run_seconds_total{target=\"%s\",heading=\"%.*s\"} %.3f\n",
                         target->name, (int)strcspn(heading_keys[heading], "_"), heading_keys[heading],
                         (double)chronicle_total_ms(target, heading) / SECOND_MS);
    }
}

char *metrics_render(const struct tracing *tracing)
{
    struct buffer out = {0};

    render_traces(&out, tracing);
    render_targets(&out, &tracing->targets);
    render_health(&out, &tracing->targets);
    render_runs(&out, &tracing->targets);
    render_one(&out, "webhooks_failing", "gauge", "Those of --notify whose last post failed.",
               notifier_failing(tracing->targets.notifier));
    render_one(&out, "mirror_failing", "gauge",
               "1 while --mirror cannot be written, or could not all be read.",
               mirror_state(engine_config(tracing->engine)->mirror) != MIRROR_OK);
    render_one(&out, "database_writable", "gauge", "0 while the database cannot be written.",
               !engine_commit_failure(tracing->engine));
    return out.data;
}
