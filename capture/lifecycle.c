#include <stdlib.h>

#include "capture/capture.h"
#include "capture/prepare.h"
#include "capture/retention.h"
#include "capture/targets.h"
#include "capture/verify.h"
#include "core/location.h"

#define STOP_MEMORY_MS (90 * DAY_MS) /* longer than a job lives */

/* A worker's part in a trace. */
struct chore {
    struct capture *capture;
    struct files *files;
    const struct plan *plan;
    struct evidence evidence;
    struct findings findings;
};

static bool has_ended(const struct capture *capture)
{
    return trace_state_ended(capture->trace->state);
}

static void end(struct capture *capture, enum trace_event event)
{
    struct trace *trace = capture->trace;

    if (!capture_move(capture, event))
        return;
    capture->incoming_bytes = 0;
    if (trace->owns_files && (event == ON_CANCEL || json_array_size(trace->files) == 0))
        retention_discard(capture->engine, trace->location, trace->files);
    if (event == ON_CANCEL)
        json_array_clear(trace->files);
    if (event != ON_CANCEL && trace->source != SOURCE_JOB)
        capture->target->last_error = trace->error;
    if (capture->phase == PHASE_WAITING)
        capture_release(capture);
}

void capture_fail(struct capture *capture, const struct error *error)
{
    if (has_ended(capture))
        return;
    capture->trace->error = *error;
    end(capture, ON_ERROR);
}

/* JAX remembers a stop that finds no capture, by the session's name, and applies it to the next. */
static char *stop_mark(const struct capture *capture)
{
    return text_format("stopped/%s/%s", capture->target->name,
                       json_get_text(capture->trace->options, "session_id"));
}

void capture_wish(struct capture *capture, enum wish wish)
{
    if (wish <= capture->session.wish)
        return;
    capture->session.wish = wish;
    if (capture->phase == PHASE_DRIVING && capture->driver->pass_wish)
        capture->driver->pass_wish(capture);
}

static void expire(void *context)
{
    capture_wish(context, WISH_LET_GO);
}

static void set_deadline(struct capture *capture, int64_t remaining_ms)
{
    struct engine *engine = capture->engine;

    loop_set_timer(engine->loop, &capture->deadline,
                   clock_now_ms() + remaining_ms + engine->config.collect_timeout_ms, expire, capture);
}

static void begin_collecting(struct capture *capture)
{
    if (capture->trace->state == TRACE_RUNNING && capture_move(capture, ON_STOP) &&
        capture->phase == PHASE_DRIVING)
        set_deadline(capture, 0);
}

void capture_stop(struct capture *capture)
{
    struct error ignored;

    if (capture->trace->state == TRACE_QUEUED)
        end(capture, ON_STOP);
    if (capture->trace->state != TRACE_RUNNING)
        return;
    if (capture->driver->cannot_stop) {
        capture_on_warning(capture, "cannot_stop",
                           "an http:// target cannot be stopped early, so the trace runs on");
        return;
    }
    if (capture->driver->remembers_stops && !capture->trace->owns_files) {
        AUTO_FREE char *mark = stop_mark(capture);

        store_mark_put(capture->engine->store, mark, 1, STOP_MEMORY_MS, &ignored);
    }
    begin_collecting(capture);
    capture_wish(capture, WISH_STOP);
}

void capture_cancel(struct capture *capture)
{
    if (has_ended(capture))
        return;
    end(capture, ON_CANCEL);
    capture_wish(capture, WISH_CANCEL);
}

void capture_begin(struct capture *capture)
{
    struct target *target = capture->target;
    struct trace *trace = capture->trace;

    capture->began_ms = clock_now_ms();
    capture->driver = target->driver;
    if (trace->scheduled_ms && (capture->held_up || capture->began_ms > capture->due_ms + SECOND_MS))
        warning_add(trace->warnings, "started_late", "the trace began %.1f s late, when its target was free",
                    (double)(capture->began_ms - capture->due_ms) / SECOND_MS);
    trace->owns_files =
        !location_in_bucket(trace->location) && !(target->address && target->address->job_writes);
    target->active = capture;
    capture_move(capture, ON_START);
    if (capture->driver->enlist)
        capture->driver->enlist(capture);
}

static void make_plan(struct capture *capture)
{
    const struct trace *trace = capture->trace;
    const struct engine *engine = capture->engine;
    struct plan *plan = &capture->session.plan;
    AUTO_FREE char *mark = stop_mark(capture);
    struct error ignored;
    int64_t value;

    plan_clear(plan);
    plan->options_json = json_deep_copy(trace->options);
    plan->options = options_view(plan->options_json);
    plan->profile_request = json_deep_copy(trace->profile_request);
    plan->folder = text_copy(trace->location);
    plan->duration_ms =
        plan->options.duration_ms ? plan->options.duration_ms : engine->config.max_duration_ms;
    plan->job_writes = !trace->owns_files;
    plan->pathways = capture->driver->pathways;
    plan->address = capture->target->address;
    plan->token = engine->config.target_token;
    plan->name_was_stopped = plan->job_writes && store_mark_get(engine->store, mark, &value, &ignored) != 0;
}

static struct chore *chore_new(struct capture *capture)
{
    struct chore *chore = NEW(struct chore);

    *chore = (struct chore){capture, capture->engine->config.files, &capture->session.plan};
    chore->findings.warnings = json_array();
    return chore;
}

/* Passes on the warnings, and frees the rest. */
static void chore_finish(struct chore *chore)
{
    size_t index;
    json_t *warning;

    json_array_foreach(chore->findings.warnings, index, warning) {
        capture_on_warning(chore->capture, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    evidence_clear(&chore->evidence);
    findings_clear(&chore->findings);
    free(chore);
}

static void prepare(void *context)
{
    struct chore *chore = context;

    prepare_location(chore->files, chore->plan, chore->findings.warnings, &chore->evidence.folders_before,
                     &chore->findings.error);
}

static void after_prepare(void *context)
{
    struct chore *chore = context;
    struct capture *capture = chore->capture;
    struct trace *trace = capture->trace;
    const struct error error = chore->findings.error;

    capture->folders_before = TAKE(chore->evidence.folders_before);
    chore_finish(chore);
    if (error.code) {
        trace->owns_files = false;
        capture_fail(capture, &error);
    } else if (has_ended(capture) && trace->owns_files) {
        retention_discard(capture->engine, trace->location, NULL);
    }
    if (has_ended(capture)) {
        capture_release(capture);
        return;
    }
    capture->phase = PHASE_DRIVING;
    set_deadline(capture, trace->state == TRACE_RUNNING ? capture->session.plan.duration_ms : 0);
    capture->driver->start(capture);
}

void capture_launch(struct capture *capture)
{
    make_plan(capture);
    capture->phase = PHASE_PREPARING;
    engine_errand(capture->engine, prepare, after_prepare, chore_new(capture));
}

void capture_follow(struct capture *capture, int64_t remaining_ms)
{
    make_plan(capture);
    capture->phase = PHASE_DRIVING;
    capture->job_started = true;
    if (capture->trace->state == TRACE_COLLECTING)
        capture->session.wish = WISH_STOP;
    set_deadline(capture, remaining_ms);
}

void capture_on_host(struct capture *capture, const char *name, enum trace_state state,
                     const struct error *error)
{
    struct trace *trace = capture->trace;

    if (has_ended(capture))
        return;
    trace_set_host(trace, name, state, error);
    capture_touch(capture);
    if (state == TRACE_FAILED && !capture->first_error.code) {
        capture->first_error = *error;
        error_prefix(&capture->first_error, "%s", name);
    }
    if (state != TRACE_QUEUED && state != TRACE_FAILED)
        capture->target->last_seen_ms = clock_wall_ms();
    if (state == TRACE_RUNNING && !capture->job_started) {
        capture->job_started = true;
        metrics_observe(&capture->engine->metrics.time_to_start, clock_now_ms() - capture->began_ms);
        if (trace->state == TRACE_RUNNING)
            set_deadline(capture, capture->session.plan.duration_ms);
    }
    if (state > TRACE_RUNNING && trace->state == TRACE_RUNNING &&
        trace_count_hosts(trace, TRACE_QUEUED) + trace_count_hosts(trace, TRACE_RUNNING) == 0 &&
        trace_count_hosts(trace, TRACE_FAILED) < json_array_size(trace->hosts))
        begin_collecting(capture);
}

void capture_on_warning(struct capture *capture, const char *code, const char *message)
{
    if (has_ended(capture))
        return;
    warning_add(capture->trace->warnings, code, "%s", message);
    capture_touch(capture);
}

void capture_on_incoming(struct capture *capture, int64_t bytes)
{
    if (has_ended(capture))
        return;
    capture->incoming_bytes += bytes;
    retention_apply(capture->engine);
}

void capture_on_file(struct capture *capture, const char *name, int64_t bytes)
{
    struct error ignored;

    if (has_ended(capture)) {
        retention_discard_file(capture->engine, capture->trace, name);
        return;
    }
    capture->incoming_bytes -= bytes;
    files_record(capture->trace->files, name, bytes);
    capture_touch(capture);
    store_trace_update(capture->engine->store, capture->trace,
                       &ignored); /* so that retention counts it at once */
}

static void verify(void *context)
{
    struct chore *chore = context;

    verify_trace(chore->files, chore->plan, &chore->evidence, &chore->findings);
}

static void apply_findings(struct capture *capture, struct findings *findings)
{
    struct trace *trace = capture->trace;
    size_t index;
    json_t *worker;

    free(trace->location);
    trace->location = TAKE(findings->location);
    json_decref(trace->files);
    trace->files = TAKE(findings->files);
    capture->digest = TAKE(findings->digest);
    trace->verified = capture->digest != NULL;
    if (json_array_size(findings->workers) > 0)
        json_array_clear(trace->hosts);
    json_array_foreach(findings->workers, index, worker) {
        trace_set_host(trace, json_string_value(worker), TRACE_SUCCEEDED, NULL);
    }
}

static void after_verify(void *context)
{
    struct chore *chore = context;
    struct capture *capture = chore->capture;
    const struct error error = chore->findings.error;

    if (!has_ended(capture))
        apply_findings(capture, &chore->findings);
    chore_finish(chore);
    if (error.code)
        capture_fail(capture, &error);
    else
        end(capture, ON_SUCCESS);
    capture_release(capture);
}

static void begin_verifying(struct capture *capture)
{
    const struct trace *trace = capture->trace;
    struct chore *chore = chore_new(capture);

    chore->evidence = (struct evidence){
        .files = json_deep_copy(trace->files),
        .folders_before = TAKE(capture->folders_before),
        .own_file = text_copy(json_get_text(trace->notes, "own_file")),
        .hosts = trace_count_hosts(trace, TRACE_SUCCEEDED),
        .allow_list = trace->source == SOURCE_JOB ? capture->engine->config.allow_list : NULL,
    };
    begin_collecting(capture);
    capture->phase = PHASE_VERIFYING;
    engine_errand(capture->engine, verify, after_verify, chore);
}

/* A host of which the driver has no result did not deliver in time. */
static void give_up_on_hosts(struct capture *capture)
{
    struct error late;
    size_t index;
    json_t *host;

    error_set(&late, ERROR_TIMEOUT, "the job did not stop and deliver the trace within %.1f s",
              (double)capture->engine->config.collect_timeout_ms / SECOND_MS);
    json_array_foreach(capture->trace->hosts, index, host) {
        if (!trace_state_ended(trace_state_named(json_get_text(host, "state"))))
            capture_on_host(capture, json_get_text(host, "name"), TRACE_FAILED, &late);
    }
    if (!capture->first_error.code)
        error_set(&capture->first_error, ERROR_TARGET_UNREACHABLE, "no host of the job is left");
}

void capture_on_driven(struct capture *capture)
{
    struct trace *trace = capture->trace;

    give_up_on_hosts(capture);

    const size_t hosts = json_array_size(trace->hosts), kept = trace_count_hosts(trace, TRACE_SUCCEEDED);

    if (kept == 0 && hosts > 1)
        error_prefix(&capture->first_error, "all %zu hosts failed; the first was", hosts);
    if (kept == 0)
        capture_fail(capture, &capture->first_error);
    if (has_ended(capture)) {
        capture_release(capture);
        return;
    }
    if (kept < hosts)
        warning_add(trace->warnings, "hosts_missing",
                    "%zu of %zu hosts are missing from the trace; see hosts", hosts - kept, hosts);
    begin_verifying(capture);
}
