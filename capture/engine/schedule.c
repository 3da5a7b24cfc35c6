#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/state.h"
#include "core/base/invariant.h"

struct schedule *schedule_new(struct engine *engine, const char *name, const struct driver *driver,
                              void *target, bool job_writes)
{
    struct schedule *schedule = NEW(struct schedule);

    *schedule = (struct schedule){name, engine, driver, target, job_writes};
    TAILQ_INIT(&schedule->waiting);
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    INVARIANT(schedule->trace_count == 0);
    engine_clear_timer(schedule->engine, &schedule->wake);
    free(schedule);
}

void schedule_set_driver(struct schedule *schedule, const struct driver *driver)
{
    schedule->driver = driver;
}

void schedule_set_run(struct schedule *schedule, const char *run)
{
    TEXT_PRINT(schedule->run, "%s", run);
}

const struct driver *schedule_driver(const struct schedule *schedule)
{
    return schedule->driver;
}

static struct availability availability_of(const struct schedule *schedule)
{
    const struct driver *driver = schedule->driver;

    return driver->availability ? driver->availability(schedule->target)
                                : (struct availability){.connected = true};
}

const char *schedule_active_trace(const struct schedule *schedule)
{
    if (schedule->active && !live_has_ended(schedule->active))
        return schedule->active->trace->id;
    return availability_of(schedule).own_trace;
}

enum target_state schedule_state(const struct schedule *schedule)
{
    if (!availability_of(schedule).connected)
        return TARGET_DISCONNECTED;
    if (schedule_active_trace(schedule))
        return TARGET_BUSY;
    return schedule->active || clock_now_ms() < schedule->draining_until_ms ? TARGET_DRAINING : TARGET_READY;
}

const char *schedule_trace_in_the_way(const struct schedule *schedule)
{
    const struct live_trace *next = TAILQ_FIRST(&schedule->waiting);

    switch (schedule_state(schedule)) {
    case TARGET_BUSY:
        return schedule_active_trace(schedule);
    case TARGET_DRAINING:
        return "";
    case TARGET_READY:
        return next && next->due_ms <= clock_now_ms() ? next->trace->id : NULL;
    default:
        return NULL;
    }
}

int64_t schedule_free_in_ms(const struct schedule *schedule)
{
    const struct live_trace *active = schedule->active;

    if (!active || active->trace->state != TRACE_RUNNING)
        return 0;
    return MAX(active->began_ms + json_get_integer(active->trace->options, "duration_ms") - clock_now_ms(),
               0);
}

bool schedule_has_traces(const struct schedule *schedule)
{
    return schedule->trace_count > 0;
}

bool schedule_has_trace_from(const struct schedule *schedule, enum trace_source source)
{
    const struct live_trace *live;

    TAILQ_FOREACH(live, &schedule->waiting, in_schedule) {
        if (live->trace->source == source)
            return true;
    }
    return schedule->active && schedule->active->trace->source == source;
}

const struct error *schedule_last_error(const struct schedule *schedule)
{
    return &schedule->last_error;
}

static void give_next_turn(void *context);

static void wake_at(struct schedule *schedule, int64_t due_ms)
{
    if (!schedule->wake.position || due_ms < schedule->wake.due_ms)
        loop_set_timer(schedule->engine->loop, &schedule->wake, due_ms, give_next_turn, schedule);
}

void schedule_wake(struct schedule *schedule)
{
    wake_at(schedule, 0);
}

void schedule_drain(struct schedule *schedule, int64_t until_ms)
{
    schedule->draining_until_ms = until_ms;
    schedule_wake(schedule);
}

/* Fails the traces that are due and did not ask to wait. */
static void turn_away(struct schedule *schedule, int64_t now_ms)
{
    struct live_trace *live = TAILQ_FIRST(&schedule->waiting);
    struct error error;

    error_set(&error, ERROR_TARGET_UNREACHABLE, "the job's agent is not connected");
    error_hint(&error, "Check that the job is running, or set queue to wait for it.");
    for (struct live_trace *next; live && live->due_ms <= now_ms; live = next) {
        next = TAILQ_NEXT(live, in_schedule);
        live->held_up = true;
        if (!json_get_boolean(live->trace->request, "queue"))
            lifecycle_fail(live, &error);
    }
    if (live)
        wake_at(schedule, live->due_ms);
}

static void give_next_turn(void *context)
{
    struct schedule *schedule = context;
    struct live_trace *next = TAILQ_FIRST(&schedule->waiting);
    const int64_t now_ms = clock_now_ms();

    if (!next || schedule->engine->winding_down)
        return;

    const enum target_state state = schedule_state(schedule);
    const int64_t expected_until_ms = availability_of(schedule).expected_until_ms;

    if (next->due_ms > now_ms) {
        wake_at(schedule, next->due_ms);
    } else if (state == TARGET_BUSY || state == TARGET_DRAINING) {
        next->held_up = true;
        if (now_ms < schedule->draining_until_ms)
            wake_at(schedule, schedule->draining_until_ms);
    } else if (now_ms < expected_until_ms) {
        wake_at(schedule, expected_until_ms);
    } else if (state == TARGET_DISCONNECTED) {
        turn_away(schedule, now_ms);
    } else {
        lifecycle_begin(next);
    }
}

void schedule_add(struct schedule *schedule, struct live_trace *live, int64_t due_ms)
{
    struct live_trace *before = TAILQ_LAST(&schedule->waiting, live_list);

    live->due_ms = due_ms;
    while (before && before->due_ms > due_ms)
        before = TAILQ_PREV(before, live_list, in_schedule);
    if (before)
        TAILQ_INSERT_AFTER(&schedule->waiting, before, live, in_schedule);
    else
        TAILQ_INSERT_HEAD(&schedule->waiting, live, in_schedule);
    schedule_wake(schedule);
}

void schedule_stop_waiting(struct schedule *schedule, struct live_trace *live)
{
    if (live->in_schedule.tqe_prev)
        TAILQ_REMOVE(&schedule->waiting, live, in_schedule);
    live->in_schedule.tqe_prev = NULL;
    schedule_wake(schedule);
}

void schedule_release(struct schedule *schedule, struct live_trace *live)
{
    if (schedule->active == live)
        schedule->active = NULL;
    schedule_stop_waiting(schedule, live);
}
