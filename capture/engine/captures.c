#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "capture/engine/capture.h"
#include "capture/engine/plan.h"
#include "capture/engine/retention.h"
#include "capture/targets/targets.h"
#include "capture/triggers/budget.h"
#include "core/base/log.h"

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct session *)a)->plan.id, ((const struct session *)b)->plan.id);
}

static void list_change(struct capture *capture)
{
    if (!capture->changed)
        TAILQ_INSERT_TAIL(&capture->engine->changes, capture, in_changes);
    capture->changed = true;
}

struct capture *capture_adopt(struct target *target, struct trace *trace)
{
    struct engine *engine = target->engine;
    struct capture *capture = NEW(struct capture);

    capture->trace = trace;
    capture->engine = engine;
    capture->target = target;
    capture->driver = target->driver;
    capture->session.plan.id = trace->id;
    while (!tsearch(&capture->session, &engine->captures_by_id, compare_ids))
        clock_sleep_ms(1); /* out of memory */
    TAILQ_INSERT_TAIL(&engine->captures, capture, in_engine);
    engine->live_counts[trace->state]++;
    target->capture_count++;
    list_change(capture);
    return capture;
}

struct capture *capture_find(const struct engine *engine, const char *id)
{
    const struct session wanted = {.plan.id = id};
    struct session **found = tfind(&wanted, &engine->captures_by_id, compare_ids);

    return found ? CONTAINER_OF(*found, struct capture, session) : NULL;
}

static void capture_free(struct capture *capture)
{
    struct engine *engine = capture->engine;

    target_forget(capture->target, capture);
    if (capture->changed)
        TAILQ_REMOVE(&engine->changes, capture, in_changes);
    TAILQ_REMOVE(&engine->captures, capture, in_engine);
    tdelete(&capture->session, &engine->captures_by_id, compare_ids);
    loop_clear_timer(engine->loop, &capture->deadline);
    engine->live_counts[capture->trace->state]--;
    capture->target->capture_count--;
    plan_clear(&capture->session.plan);
    json_decref(capture->folders_before);
    json_decref(capture->digest);
    trace_free(capture->trace);
    free(capture);
}

void capture_touch(struct capture *capture)
{
    capture->unsaved = true;
    list_change(capture);
}

bool capture_move(struct capture *capture, enum trace_event event)
{
    const enum trace_state from = capture->trace->state;

    if (!trace_move(capture->trace, event))
        return false;
    if (from == TRACE_QUEUED)
        target_dequeue(capture->target, capture);
    if (from == TRACE_RUNNING)
        capture->stopped_ms = clock_now_ms();
    capture->engine->live_counts[from]--;
    capture->engine->live_counts[capture->trace->state]++;
    capture_touch(capture);
    return true;
}

void capture_release(struct capture *capture)
{
    capture->phase = PHASE_OVER;
    loop_clear_timer(capture->engine->loop, &capture->deadline);
    automatic_charge(capture);
    capture_touch(capture);
    target_forget(capture->target, capture);
}

void captures_save(struct engine *engine)
{
    struct capture *capture;
    struct error ignored; /* the commit reports it */

    TAILQ_FOREACH(capture, &engine->changes, in_changes) {
        if (capture->unsaved)
            store_trace_update(engine->store, capture->trace, &ignored);
        if (capture->digest)
            store_digest_put(engine->store, capture->trace->id, capture->digest, &ignored);
    }
}

static void announce_ending(struct capture *capture)
{
    struct engine *engine = capture->engine;
    const struct trace *trace = capture->trace;

    capture->finished = true;
    metrics_count_ending(&engine->metrics, trace,
                         capture->stopped_ms ? clock_now_ms() - capture->stopped_ms : -1);
    engine->config.announce(engine->config.listener, trace->id);
    log_write(trace->error.code ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "trace %s on %s %s: %s", trace->id,
              trace->target, trace_state_name(trace->state),
              trace->error.code ? trace->error.message : trace->location);
}

/* Does what had to wait for the disk. */
static void settle(struct capture *capture)
{
    TAILQ_REMOVE(&capture->engine->changes, capture, in_changes);
    capture->changed = capture->unsaved = false;
    capture->durable = true;
    if (capture_has_ended(capture) && !capture->finished)
        announce_ending(capture);
    if (capture->phase == PHASE_WAITING && capture->trace->state != TRACE_QUEUED)
        capture_launch(capture);
    else if (capture->phase == PHASE_OVER)
        capture_free(capture);
}

void captures_settle(struct engine *engine, bool committed)
{
    const uint64_t endings = engine->metrics.endings;

    for (struct capture *capture = TAILQ_FIRST(&engine->changes), *next; capture; capture = next) {
        next = TAILQ_NEXT(capture, in_changes);
        if (committed)
            settle(capture);
        else if (!capture->durable)
            capture_free(capture);
    }
    if (engine->metrics.endings != endings)
        retention_apply(engine);
}

/* The job's own traces are the job's business, and go on without us. */
static bool is_ours_and_running(const struct capture *capture)
{
    return capture->target->active == capture;
}

bool captures_running(const struct engine *engine)
{
    const struct capture *capture;

    TAILQ_FOREACH(capture, &engine->captures, in_engine) {
        if (is_ours_and_running(capture))
            return true;
    }
    return false;
}

void captures_stop_all(struct engine *engine)
{
    struct capture *capture;

    TAILQ_FOREACH(capture, &engine->captures, in_engine) {
        if (is_ours_and_running(capture))
            capture_stop(capture);
    }
}

void captures_interrupt(struct engine *engine)
{
    struct capture *capture;
    struct error error;

    error_set(&error, ERROR_INTERRUPTED, "pathprof was shut down before the job had delivered the trace");
    TAILQ_FOREACH(capture, &engine->captures, in_engine) {
        /* An agent keeps its result for the next process. */
        if (is_ours_and_running(capture) && capture->target->address) {
            capture_fail(capture, &error);
            capture_order(capture, ORDER_ABANDON);
        }
    }
}

void captures_free(struct engine *engine)
{
    while (!TAILQ_EMPTY(&engine->captures))
        capture_free(TAILQ_FIRST(&engine->captures));
}
