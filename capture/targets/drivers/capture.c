/* Runs a remote driver on a worker, and carries its reports to the engine's thread. */
#include "capture/targets/drivers/capture.h"

#include <stdlib.h>

#include "capture/engine/live.h"
#include "capture/targets/targets.h"
#include "core/base/clock.h"

#define STOP_MEMORY_MS (90 * DAY_MS) /* longer than a job lives */

struct report {
    void (*deliver)(const struct report *report);
    struct capture *capture;
    char *name;
    enum trace_state state;
    struct error error;
    int64_t bytes;
};

static const struct remote_driver *driver_of(const struct target *target)
{
    return CONTAINER_OF(schedule_driver(target->schedule), const struct remote_driver, driver);
}

/* JAX remembers a stop that finds no capture, by the session's name, and applies it to the next. */
static char *stop_mark(const struct target *target, const struct trace *trace)
{
    return text_format("stopped/%s/%s", target->name, json_get_text(trace->options, "session_id"));
}

static void make_plan(struct plan *plan, const struct target *target, struct live_trace *live)
{
    const struct trace *trace = live_record(live);
    const struct engine *engine = target->targets->engine;
    AUTO_FREE char *mark = stop_mark(target, trace);
    struct error ignored;
    int64_t value;

    TEXT_PRINT(plan->id, "%s", trace->id);
    plan->options_json = json_deep_copy(trace->options);
    plan->options = options_view(plan->options_json);
    plan->profile_request = json_deep_copy(trace->profile_request);
    plan->folder = text_copy(trace->location);
    plan->duration_ms = live_duration_ms(live);
    plan->job_writes = !trace->owns_files;
    plan->name_was_stopped =
        plan->job_writes && store_mark_get(engine_store(engine), mark, &value, &ignored) != 0;
    plan->address = target->address;
    plan->token = engine_config(engine)->target_token;
}

static void run(void *context)
{
    struct capture *capture = context;

    driver_of(capture->target)->run(capture);
}

static void after_run(void *context)
{
    AUTO_FREE struct capture *capture = context;

    capture->target->capture = NULL;
    live_on_released(capture->live);
    json_decref(capture->plan.options_json);
    json_decref(capture->plan.profile_request);
    free(capture->plan.folder);
}

void capture_start(void *context, struct live_trace *live)
{
    struct target *target = context;
    struct capture *capture = target->capture = NEW(struct capture);

    capture->target = target;
    capture->live = live;
    make_plan(&capture->plan, target, live);
    capture_pass_order(target, live);
    engine_work(target->targets->engine, run, after_run, capture);
}

void capture_pass_order(void *context, struct live_trace *live)
{
    const struct target *target = context;
    AUTO_FREE char *mark = stop_mark(target, live_record(live));

    target->capture->order = live_order(live);
    if (live_order(live) == ORDER_STOP && driver_of(target)->remembers_stops &&
        target->capture->plan.job_writes)
        store_mark_put(engine_store(target->targets->engine), mark, 1, STOP_MEMORY_MS, NULL);
}

static void receive(void *context)
{
    AUTO_FREE struct report *report = context;

    report->deliver(report);
    free(report->name);
}

static void send_report(struct report report)
{
    struct report *copy = NEW(struct report);

    *copy = report;
    engine_post(report.capture->target->targets->engine, receive, copy);
}

static void deliver_host(const struct report *report)
{
    struct live_trace *live = report->capture->live;
    struct trace *trace = live_record(live);

    if (trace_state_ended(trace->state))
        return;
    if (report->state != TRACE_QUEUED && report->state != TRACE_FAILED)
        report->capture->target->last_seen_ms = clock_wall_ms();
    live_on_host(live, hosts_put(&trace->hosts, report->name), report->state, &report->error);
}

void capture_report_host(struct capture *capture, const char *name, enum trace_state state,
                         const struct error *error)
{
    send_report(
        (struct report){deliver_host, capture, text_copy(name), state, error ? *error : (struct error){0}});
}

static void deliver_incoming(const struct report *report)
{
    live_on_incoming(report->capture->live, report->bytes);
}

void capture_report_incoming(struct capture *capture, int64_t bytes)
{
    send_report((struct report){deliver_incoming, capture, .bytes = bytes});
}

static void deliver_file(const struct report *report)
{
    live_on_file(report->capture->live, report->name, report->bytes);
}

void capture_report_file(struct capture *capture, const char *name, int64_t bytes)
{
    send_report((struct report){deliver_file, capture, text_copy(name), .bytes = bytes});
}
