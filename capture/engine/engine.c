#include <stdlib.h>
#include <string.h>

#include "capture/engine/capture.h"
#include "capture/engine/recovery.h"
#include "capture/engine/retention.h"
#include "capture/targets/targets.h"
#include "capture/triggers/rules.h"
#include "core/base/log.h"

enum {
    MOST_WORKERS = 4096, /* each running trace may hold one, so this must not be what a trace waits for */
    RETRY_MS = 1000,
    HOUSEKEEPING_MS = 60000,
    LAST_WORDS_MS = 1500, /* for the drivers to let go of the jobs */
};

struct work {
    struct engine *engine;
    callback *work, *done;
    void *context;
};

static void finish_work(void *context)
{
    AUTO_FREE struct work *work = context;

    work->engine->works--;
    work->done(work->context);
}

static void run_work(void *context)
{
    struct work *work = context;

    work->work(work->context);
    loop_post(work->engine->loop, finish_work, work);
}

void engine_work(struct engine *engine, callback *work, callback *done, void *context)
{
    struct work *item = NEW(struct work);

    *item = (struct work){engine, work, done, context};
    engine->works++;
    pool_run(engine->pool, run_work, item);
}

/* Any write will do to learn whether the database works again. */
static void try_writing(void *context)
{
    struct engine *engine = context;
    struct error ignored;

    store_mark_put(engine->store, "probe", clock_wall_ms(), 0, &ignored);
}

static void note_commit(struct engine *engine, const struct error *failure)
{
    if (failure->code && !engine->commit_failure.code)
        log_failure(LOG_LEVEL_ERROR, "no new trace is accepted or started", failure);
    if (!failure->code && engine->commit_failure.code)
        log_info("the database can be written again");
    engine->commit_failure = *failure;
    engine->ready = !failure->code && !engine->winding_down;
    if (failure->code)
        loop_set_timer(engine->loop, &engine->retry, clock_now_ms() + RETRY_MS, try_writing, engine);
    else
        engine->version++;
}

static bool has_changes(const struct engine *engine)
{
    return !TAILQ_EMPTY(&engine->changes) || store_has_writes(engine->store);
}

/* After a failed commit, new traces are forgotten, since nobody was told of them. Changes to the
 * others stay in memory and are written with each later attempt. */
static void commit(struct engine *engine)
{
    struct error failure = {0};

    captures_save(engine);
    if (has_changes(engine)) {
        const bool committed = store_commit(engine->store, &failure) == 0;

        note_commit(engine, &failure);
        captures_settle(engine, committed);
        rules_settle(engine, committed);
    }
    calls_run(calls_take_all(&engine->after_commit));
}

static bool has_more_to_commit(const struct engine *engine)
{
    return engine->after_commit.count > 0 || (!engine->commit_failure.code && has_changes(engine));
}

static void *run(void *context)
{
    struct engine *engine = context;

    while (!engine->leaving) {
        commit(engine);
        if (engine->winding_down && engine->works == 0 && !has_more_to_commit(engine) &&
            !captures_running(engine))
            engine->down = true;
        loop_turn(engine->loop, has_more_to_commit(engine) ? 0 : -1);
    }
    commit(engine);
    return NULL;
}

static void keep_house(void *context)
{
    struct engine *engine = context;
    struct error ignored;

    store_marks_expire(engine->store, &ignored);
    retention_apply(engine);
    memory_trim();
    loop_set_timer(engine->loop, &engine->housekeeping, clock_now_ms() + HOUSEKEEPING_MS, keep_house, engine);
}

int engine_new(const struct engine_config *config, struct engine **out, struct error *error)
{
    struct engine *engine = NEW(struct engine);

    engine->config = *config;
    engine->pool = pool_new(MOST_WORKERS);
    engine->booted_ms = clock_now_ms();
    engine->booted_wall_ms = clock_wall_ms();
    engine->ready = true;
    TAILQ_INIT(&engine->targets);
    TAILQ_INIT(&engine->captures);
    TAILQ_INIT(&engine->changes);
    TAILQ_INIT(&engine->rules);
    if (loop_new(&engine->loop, error) < 0 || targets_configure(engine, error) < 0 ||
        store_open(config->database, STORE_WRITER, &engine->store, error) < 0 ||
        rules_load(engine, error) < 0 || store_commit(engine->store, error) < 0 ||
        recover_traces(engine, error) < 0) {
        engine_free(engine);
        return -1;
    }
    loop_set_timer(engine->loop, &engine->housekeeping, engine->booted_ms, keep_house, engine);
    *out = engine;
    return 0;
}

int engine_start(struct engine *engine, struct error *error)
{
    const int result = pthread_create(&engine->thread, NULL, run, engine);

    engine->has_thread = result == 0;
    return result == 0 ? 0 : FAIL(error, ERROR_OVERLOADED, "cannot start a thread: %s", strerror(result));
}

static void give_up(void *context)
{
    struct engine *engine = context;

    engine->down = true;
}

static void end_grace(void *context)
{
    struct engine *engine = context;

    captures_interrupt(engine);
    loop_set_timer(engine->loop, &engine->grace, clock_now_ms() + LAST_WORDS_MS, give_up, engine);
}

struct notice {
    struct engine *engine;
    int64_t grace_ms;
};

static void begin_wind_down(void *context)
{
    AUTO_FREE struct notice *notice = context;
    struct engine *engine = notice->engine;

    engine->winding_down = true;
    engine->ready = false;
    captures_stop_all(engine);
    loop_set_timer(engine->loop, &engine->grace, clock_now_ms() + notice->grace_ms, end_grace, engine);
}

void engine_wind_down(struct engine *engine, int64_t grace_ms)
{
    struct notice *notice = NEW(struct notice);

    *notice = (struct notice){engine, grace_ms};
    loop_post(engine->loop, begin_wind_down, notice);
}

static void leave(void *context)
{
    struct engine *engine = context;

    engine->leaving = true;
}

bool engine_free(struct engine *engine)
{
    if (!engine)
        return true;
    if (engine->has_thread) {
        loop_post(engine->loop, leave, engine);
        pthread_join(engine->thread, NULL);
    }
    if (engine->works > 0)
        return false;
    pool_free(engine->pool);
    rules_free(engine);
    captures_free(engine);
    targets_free(engine);
    store_free(engine->store);
    loop_free(engine->loop);
    free(engine);
    return true;
}

void engine_post(struct engine *engine, callback *call, void *context)
{
    loop_post(engine->loop, call, context);
}

void engine_after_commit(struct engine *engine, callback *call, void *context)
{
    calls_add(&engine->after_commit, call, context);
}

const struct error *engine_commit_failure(const struct engine *engine)
{
    return engine->commit_failure.code ? &engine->commit_failure : NULL;
}

uint64_t engine_version(const struct engine *engine)
{
    return engine->version;
}

bool engine_is_ready(const struct engine *engine)
{
    return engine->ready;
}

bool engine_is_down(const struct engine *engine)
{
    return engine->down;
}
