/* One trace's life, in the order of this file.
 *
 *   waiting     It is queued until its target is free, and then running. Nothing reaches the job until
 *               that is on disk, so no crash can make a trace run twice.
 *   preparing   A worker makes the folder or checks the bucket, so that the job is not disturbed for a
 *               trace that could not be kept.
 *   capturing   The driver starts and stops the job's profiler, and reports each host. The trace is
 *               collecting once no host is running.
 *   locating    The target is free for its next trace. A worker finds this one's files,
 *   reading     and sends them through the reading queue. The summary is committed with the ending.
 *
 * A trace can fail or be cancelled in any phase, and each phase has a deadline. A worker is then left to
 * finish by itself, on its own copy of the trace. A driver is waited for, since only it can free the job. */
#include <stdlib.h>

#include "capture/engine/state.h"
#include "core/model/location.h"
#include "storage/files/room.h"

/* The longest that an agent waits for a job's first step, for a trace that is measured in steps. */
#define FIRST_STEP_MS HOUR_MS

/* What a worker has of a trace. */
struct task {
    struct live_trace *live; /* NULL once nobody waits for the result */
    struct engine *engine;
    struct verification verification;
};

static struct task *task_new(struct live_trace *live)
{
    live->task = NEW(struct task);
    *live->task = (struct task){live, live->engine, {&live->engine->verifier, trace_copy(live->trace)}};
    return live->task;
}

static void task_release(struct task **task)
{
    verification_clear(&(*task)->verification);
    free(*task);
}

#define AUTO_TASK AUTO(task_release)

static void on_deadline(void *context);

static void set_deadline(struct live_trace *live, int64_t in_ms)
{
    engine_set_timer(live->engine, &live->deadline, in_ms, on_deadline, live);
}

/* Gives the job this long to trace, and then its time to deliver. */
static void expect_delivery(struct live_trace *live, int64_t tracing_ms)
{
    const bool awaits_a_step =
        tracing_ms && !live->job_started && json_get_integer(live->trace->options, "steps");

    set_deadline(live,
                 (awaits_a_step ? FIRST_STEP_MS : 0) + tracing_ms + live->engine->config.collect_timeout_ms);
}

static bool move(struct live_trace *live, enum trace_event event)
{
    const enum trace_state from = live->trace->state;

    if (!trace_move(live->trace, event))
        return false;
    if (from == TRACE_QUEUED && live->schedule)
        schedule_stop_waiting(live->schedule, live);
    if (from == TRACE_RUNNING)
        live->stopped_ms = clock_now_ms();
    live->engine->statistics.live[from]--;
    live->engine->statistics.live[live->trace->state]++;
    live_touch(live);
    return true;
}

static void release_target(struct live_trace *live)
{
    struct engine *engine = live->engine;
    const bool had_it = live_has_profiler(live);

    if (engine->on_release && (had_it || !live->trace->started_ms))
        engine->on_release(engine->on_release_context, live->trace,
                           had_it ? clock_now_ms() - live->began_ms : 0);
    if (live->schedule)
        schedule_release(live->schedule, live);
}

static void wind_up(struct live_trace *live)
{
    if (live->task) {
        live->task->verification.cancelled = true;
        TAKE(live->task)->live = NULL;
    }
    live->phase = PHASE_OVER;
    engine_clear_timer(live->engine, &live->deadline);
    release_target(live);
    live_touch(live);
}

static void end(struct live_trace *live, enum trace_event event)
{
    struct trace *trace = live->trace;
    const bool has_folder = live->phase >= PHASE_CAPTURING;

    if (!move(live, event))
        return;
    live_count_bytes(live, 0, -live->incoming_bytes);
    if (has_folder && (event == ON_CANCEL || !trace->files.first))
        retention_discard(live->engine, trace);
    if (event == ON_CANCEL)
        file_list_clear(&trace->files);
    if (event != ON_CANCEL && trace->source != SOURCE_JOB && live->schedule)
        live->schedule->last_error = trace->error;
    if (live->phase != PHASE_CAPTURING)
        wind_up(live);
}

static void fail(struct live_trace *live, const struct error *error)
{
    if (live_has_ended(live))
        return;
    live->trace->error = *error;
    end(live, ON_ERROR);
}

static void give_order(struct live_trace *live, enum order order)
{
    if (order <= live->order)
        return;
    live->order = order;
    if (live->phase == PHASE_CAPTURING)
        live->driver->pass_order(live->schedule->target, live);
}

/* Waiting. */

void lifecycle_begin(struct live_trace *live)
{
    struct schedule *schedule = live->schedule;
    struct trace *trace = live->trace;

    live->began_ms = clock_now_ms();
    live->driver = schedule->driver;
    if (trace->scheduled_ms && (live->held_up || live->began_ms > live->due_ms + SECOND_MS))
        warning_add(trace->warnings, "started_late", "the trace began %.1f s late, when its target was free",
                    (double)(live->began_ms - live->due_ms) / SECOND_MS);
    trace->owns_files = !location_in_bucket(trace->location) && !schedule->job_writes;
    trace->pathways = live->driver->pathways;
    trace->folder_unknown = !*json_get_text(trace->options, "session_id");
    schedule->active = live;
    move(live, ON_START);
    if (live->driver->enlist)
        live->driver->enlist(schedule->target, live);
    live_check(live);
}

/* Preparing. */

static void prepare(void *context)
{
    struct verification *verification = &((struct task *)context)->verification;
    struct error error;

    if (placement_prepare(verification->verifier, verification->trace, &verification->earlier, &error) < 0)
        verification->error = error;
}

/* A running trace has written nothing yet, and a job that writes its own file cannot be stopped half way. So
 * a trace is given up as soon as its disk falls below the floor of free space. */
struct look {
    struct engine *engine;
    char id[TRACE_ID_SIZE], location[LOCATION_BYTES + 1];
    struct error error;
};

static void watch_room(struct live_trace *live);

static void look_at_disk(void *context)
{
    struct look *look = context;

    room_check(look->location, &look->error);
}

static void after_look(void *context)
{
    AUTO_FREE struct look *look = context;
    struct live_trace *live = live_find(look->engine, look->id);

    if (!live || live->trace->state != TRACE_RUNNING)
        return;
    if (look->error.code)
        lifecycle_fail(live, &look->error);
    else
        watch_room(live);
}

static void begin_look(void *context)
{
    const struct live_trace *live = context;
    struct look *look = NEW(struct look);

    look->engine = live->engine;
    TEXT_PRINT(look->id, "%s", live->trace->id);
    TEXT_PRINT(look->location, "%s", live->trace->location);
    engine_work(live->engine, look_at_disk, after_look, look);
}

static void watch_room(struct live_trace *live)
{
    if (!location_in_bucket(live->trace->location))
        engine_set_timer(live->engine, &live->next_look, SECOND_MS, begin_look, live);
}

static void capture(struct live_trace *live)
{
    live->phase = PHASE_CAPTURING;
    expect_delivery(live, live->trace->state == TRACE_RUNNING ? live_duration_ms(live) : 0);
    watch_room(live);
    live->driver->start(live->schedule->target, live);
}

/* A name that we made up need not be kept, if something else has taken it. */
static void choose_again_or_fail(struct live_trace *live, struct error error)
{
    const bool made_up = !json_object_get(live->trace->request, "session_id") &&
                         !json_object_get(live->trace->request, "profile_request");
    struct error problem;

    if (error.code == ERROR_NAME_TAKEN && made_up &&
        placement_name_session(live->engine, live->trace, true, &problem) == 0) {
        live->phase = PHASE_WAITING;
        engine_clear_timer(live->engine, &live->deadline);
        live_touch(live);
        return;
    }
    error.code = ERROR_STORAGE;
    live->trace->owns_files = false;
    fail(live, &error);
}

static void after_prepare(void *context)
{
    AUTO_TASK struct task *task = context;
    struct verification *result = &task->verification;
    struct live_trace *live = task->live;

    if (!live) {
        if (!result->error.code)
            retention_discard(task->engine, result->trace);
        return;
    }
    live->task = NULL;
    live->earlier = result->earlier;
    result->earlier = (struct earlier_folders){0};
    FOREACH_ITEM(warning, result->trace->warnings) {
        live_on_warning(live, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    if (result->error.code)
        choose_again_or_fail(live, result->error);
    else
        capture(live);
    live_check(live);
}

void lifecycle_prepare(struct live_trace *live)
{
    if (live->trace->source == SOURCE_IMPORT) {
        lifecycle_verify(live);
        return;
    }
    live->phase = PHASE_PREPARING;
    set_deadline(live, live->engine->config.read_timeout_ms);
    engine_work(live->engine, prepare, after_prepare, task_new(live));
    live_check(live);
}

/* Capturing. */

void lifecycle_resume(struct live_trace *live, int64_t remaining_ms)
{
    const struct trace *trace = live->trace;
    const bool ours = trace->source != SOURCE_JOB;

    live->phase = PHASE_CAPTURING;
    live->began_ms = clock_now_ms();
    live->job_started = trace->hosts.in_state[TRACE_QUEUED] < hosts_count(&trace->hosts);
    live->order = trace->state == TRACE_COLLECTING ? ORDER_STOP : ORDER_RUN;
    if (ours) {
        live->schedule->active = live;
        watch_room(live);
    }
    if (ours || trace->state == TRACE_COLLECTING)
        expect_delivery(live, live->job_started || live->order ? remaining_ms : live_duration_ms(live));
    live->driver->resume(live->schedule->target, live);
    live_check(live);
}

struct live_trace *live_follow(struct schedule *schedule, struct trace *trace)
{
    struct live_trace *live = live_adopt(schedule->engine, schedule, trace, ROW_MISSING);

    TEXT_PRINT(trace->run_id, "%s", schedule->run);
    live->phase = PHASE_CAPTURING;
    live->job_started = true;
    live_check(live);
    return live;
}

/* The job's clock starts after ours, so one that has run its full length is never short by ours. */
static bool has_met_limit(const struct live_trace *live)
{
    const struct trace *trace = live->trace;

    return trace->state == TRACE_RUNNING && live->order == ORDER_RUN && trace->source != SOURCE_JOB &&
           !json_get_integer(trace->options, "duration_ms") && !json_get_integer(trace->options, "steps") &&
           clock_wall_ms() - trace->started_ms >= live_duration_ms(live);
}

static void begin_collecting(struct live_trace *live)
{
    if (has_met_limit(live))
        warning_add(
            live->trace->warnings, "limit_reached",
            "nobody stopped the trace, so it ended at the service's limit of %g s (--max-duration-ms)",
            (double)live_duration_ms(live) / SECOND_MS);
    if (live->trace->state == TRACE_RUNNING && move(live, ON_STOP) && live->phase == PHASE_CAPTURING)
        expect_delivery(live, 0);
}

static void note_first_start(struct live_trace *live)
{
    live->job_started = true;
    histogram_observe(&live->engine->statistics.time_to_start, clock_now_ms() - live->began_ms);
    if (live->trace->state == TRACE_RUNNING)
        expect_delivery(live, live_duration_ms(live));
}

void live_on_host(struct live_trace *live, struct host *host, enum trace_state state,
                  const struct error *error)
{
    struct hosts *hosts = &live->trace->hosts;

    if (live_has_ended(live) || trace_state_ended(host->state) || state < host->state)
        return;
    hosts_set_state(hosts, host, state, error);
    live_touch_host(live, host);
    if (state == TRACE_RUNNING && !live->job_started)
        note_first_start(live);

    const bool tracing = hosts->in_state[TRACE_QUEUED] + hosts->in_state[TRACE_RUNNING] > 0;

    if (!tracing && hosts->in_state[TRACE_FAILED] < hosts_count(hosts))
        begin_collecting(live);
    /* A job may trace for as long as it likes, and a host of it may join after the others have stopped. */
    if (live->trace->source == SOURCE_JOB && tracing)
        engine_clear_timer(live->engine, &live->deadline);
    else if (live->trace->source == SOURCE_JOB && !live->deadline.position)
        expect_delivery(live, 0);
    live_check(live);
}

void live_on_warning(struct live_trace *live, const char *code, const char *message)
{
    const size_t before = json_array_size(live->trace->warnings);

    if (!live_has_ended(live))
        warning_add(live->trace->warnings, code, "%s", message);
    if (json_array_size(live->trace->warnings) > before)
        live_touch(live);
}

void live_on_incoming(struct live_trace *live, int64_t bytes)
{
    if (live_has_ended(live))
        return;
    live_count_bytes(live, 0, bytes);
    retention_make_room(live->engine);
}

void live_on_file(struct live_trace *live, const char *name, int64_t bytes)
{
    struct trace *trace = live->trace;
    const struct file *earlier = file_list_find(&trace->files, name);

    if (live_has_ended(live)) {
        retention_discard_late_file(live->engine, trace->id, trace_own_folder(trace), name);
        return;
    }
    live_count_bytes(live, bytes - (earlier && trace_owns_file(trace, earlier) ? earlier->bytes : 0), -bytes);

    struct file *file = file_list_put(&trace->files, name, bytes);

    file->copied = !trace->owns_files;
    live_touch_file(live, file);
}

void live_on_folder_unknown(struct live_trace *live)
{
    struct trace *trace = live->trace;

    if (live_has_ended(live) || trace->owns_files || trace->folder_unknown)
        return;
    trace->folder_unknown = true;
    free(trace->location);
    trace->location = location_of_session(json_get_text(trace->options, "log_dir"), NULL);
    live_touch(live);
}

/* A host of which the driver has no result did not deliver in time, unless all but its last word came. */
static void give_up_on_hosts(struct live_trace *live)
{
    struct trace *trace = live->trace;
    struct error late;

    if (live->finished_early) {
        error_set(&late, ERROR_TIMEOUT, "the trace was finished before this host had delivered");
        error_hint(&late, "Check whether this host is frozen or cut off.");
    } else {
        error_set(&late, ERROR_TIMEOUT, "the job did not stop and deliver the trace within %.1f s",
                  (double)live->engine->config.collect_timeout_ms / SECOND_MS);
    }
    FOREACH_HOST(host, &trace->hosts) {
        if (trace_state_ended(host->state))
            continue;

        AUTO_FREE char *name = host_file_name(host->name);
        const struct file *file = file_list_find(&trace->files, name);

        hosts_set_state(&trace->hosts, host,
                        file && trace_owns_file(trace, file) ? TRACE_SUCCEEDED : TRACE_FAILED, &late);
        live_touch_host(live, host);
    }
}

void live_on_released(struct live_trace *live)
{
    struct error error;

    give_up_on_hosts(live);
    if (live->trace->hosts.in_state[TRACE_SUCCEEDED] == 0) {
        hosts_explain_failure(&live->trace->hosts, &error);
        fail(live, &error);
    }
    if (live_has_ended(live))
        wind_up(live);
    else
        lifecycle_verify(live);
    live_check(live);
}

/* Locating and reading. */

static void locate(void *context)
{
    verification_locate(&((struct task *)context)->verification);
}

static void read_files(void *context)
{
    verification_read(&((struct task *)context)->verification);
}

static void after_read(void *context)
{
    AUTO_TASK struct task *task = context;
    struct verification *result = &task->verification;
    struct live_trace *live = task->live;

    if (!live)
        return;
    live->task = NULL;
    trace_take_outcome(live->trace, result->trace);
    live_touch(live);
    if (result->error.code) {
        fail(live, &result->error);
    } else {
        live->digest = TAKE(result->digest);
        if (live->digest && live->engine->on_digest)
            live->engine->on_digest(live->engine->on_digest_context, live->trace, live->digest);
        end(live, ON_SUCCESS);
    }
    live_check(live);
}

static void after_locate(void *context)
{
    struct task *task = context;
    struct live_trace *live = task->live;

    if (!live) {
        task_release(&task);
        return;
    }
    release_target(live);
    live->phase = PHASE_READING;
    engine_work(live->engine, read_files, after_read, task);
    live_check(live);
}

/* A folder that the job picked is found by being new, so the next trace must not make another meanwhile. */
void lifecycle_verify(struct live_trace *live)
{
    live->phase = PHASE_LOCATING;
    begin_collecting(live);
    if (!live->trace->folder_unknown)
        release_target(live);
    set_deadline(live, live->engine->config.read_timeout_ms);
    task_new(live)->verification.earlier = live->earlier;
    live->earlier = (struct earlier_folders){0};
    engine_work(live->engine, locate, after_locate, live->task);
    live_check(live);
}

/* What can happen in any phase. */

static void on_deadline(void *context)
{
    struct live_trace *live = context;
    struct error error;

    error_set(&error, ERROR_STORAGE, "%s could not be %s within %.1f s (--read-timeout-ms)",
              live->trace->location, live->phase == PHASE_PREPARING ? "reached" : "read",
              (double)live->engine->config.read_timeout_ms / SECOND_MS);
    if (live->phase == PHASE_CAPTURING) {
        give_order(live, ORDER_ABANDON);
    } else if (live->phase == PHASE_PREPARING || live->trace->source == SOURCE_IMPORT) {
        fail(live, &error);
    } else {
        verification_warn_unseen(live->trace, error.message);
        end(live, ON_SUCCESS);
    }
    live_check(live);
}

void lifecycle_stop(struct live_trace *live)
{
    if (live->trace->state == TRACE_QUEUED) {
        end(live, ON_STOP);
    } else if (live->trace->state == TRACE_RUNNING && live->driver->cannot_stop) {
        live_on_warning(live, "cannot_stop",
                        "an http:// target cannot be stopped early, so the trace runs on");
    } else if (live->trace->state == TRACE_RUNNING) {
        begin_collecting(live);
        give_order(live, ORDER_STOP);
    }
    live_check(live);
}

void lifecycle_finish(struct live_trace *live)
{
    live->finished_early = true;
    give_order(live, ORDER_ABANDON);
    live_check(live);
}

void lifecycle_cancel(struct live_trace *live)
{
    end(live, ON_CANCEL);
    give_order(live, ORDER_CANCEL);
    live_check(live);
}

void lifecycle_fail(struct live_trace *live, const struct error *error)
{
    fail(live, error);
    give_order(live, ORDER_ABANDON);
    live_check(live);
}
