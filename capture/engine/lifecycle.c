/* What happens to a live trace, as callers ask and drivers report. */
#include "capture/engine/capture.h"
#include "capture/engine/plan.h"
#include "capture/engine/retention.h"
#include "capture/targets/targets.h"
#include "core/model/location.h"

bool capture_has_ended(const struct capture *capture)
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

void capture_succeed(struct capture *capture)
{
    end(capture, ON_SUCCESS);
}

void capture_fail(struct capture *capture, const struct error *error)
{
    if (capture_has_ended(capture))
        return;
    capture->trace->error = *error;
    end(capture, ON_ERROR);
}

void capture_order(struct capture *capture, enum order order)
{
    if (order <= capture->session.order)
        return;
    capture->session.order = order;
    if (capture->phase == PHASE_DRIVING && capture->driver->pass_order)
        capture->driver->pass_order(capture);
}

static void expire(void *context)
{
    capture_order(context, ORDER_ABANDON);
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
    if (capture->trace->state == TRACE_QUEUED)
        end(capture, ON_STOP);
    if (capture->trace->state != TRACE_RUNNING)
        return;
    if (capture->driver->cannot_stop) {
        capture_on_warning(capture, "cannot_stop",
                           "an http:// target cannot be stopped early, so the trace runs on");
        return;
    }
    plan_note_stop(capture);
    begin_collecting(capture);
    capture_order(capture, ORDER_STOP);
}

void capture_cancel(struct capture *capture)
{
    if (capture_has_ended(capture))
        return;
    end(capture, ON_CANCEL);
    capture_order(capture, ORDER_CANCEL);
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

void capture_drive(struct capture *capture)
{
    capture->phase = PHASE_DRIVING;
    set_deadline(capture, capture->trace->state == TRACE_RUNNING ? capture->session.plan.duration_ms : 0);
    capture->driver->start(capture);
}

void capture_follow(struct capture *capture, int64_t remaining_ms)
{
    plan_make(capture);
    capture->phase = PHASE_DRIVING;
    capture->job_started = true;
    if (capture->trace->state == TRACE_COLLECTING)
        capture->session.order = ORDER_STOP;
    set_deadline(capture, remaining_ms);
}

void capture_on_host(struct capture *capture, const char *name, enum trace_state state,
                     const struct error *error)
{
    struct trace *trace = capture->trace;

    if (capture_has_ended(capture))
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
    if (capture_has_ended(capture))
        return;
    warning_add(capture->trace->warnings, code, "%s", message);
    capture_touch(capture);
}

void capture_on_incoming(struct capture *capture, int64_t bytes)
{
    if (capture_has_ended(capture))
        return;
    capture->incoming_bytes += bytes;
    retention_apply(capture->engine);
}

void capture_on_file(struct capture *capture, const char *name, int64_t bytes)
{
    struct error ignored;

    if (capture_has_ended(capture)) {
        retention_discard_file(capture->engine, capture->trace, name);
        return;
    }
    capture->incoming_bytes -= bytes;
    files_record(capture->trace->files, name, bytes);
    capture_touch(capture);
    store_trace_update(capture->engine->store, capture->trace,
                       &ignored); /* so that retention counts it at once */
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
    if (capture_has_ended(capture)) {
        capture_release(capture);
        return;
    }
    if (kept < hosts)
        warning_add(trace->warnings, "hosts_missing",
                    "%zu of %zu hosts are missing from the trace; see hosts", hosts - kept, hosts);
    begin_collecting(capture);
    capture_verify(capture);
}
