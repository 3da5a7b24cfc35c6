#include <stdlib.h>
#include <string.h>

#include "capture/engine/state.h"
#include "core/base/log.h"
#include "storage/database/data_dir.h"

enum {
    MOST_WORKERS = 4096, /* each running trace may hold one, so this must not be what a trace waits for */
    RETRY_MS = 1000,
    HOUSEKEEPING_MS = 60000,
    LAST_WORDS_MS = 1500, /* for the drivers to let go of the jobs */
};

struct work {
    struct engine *engine;
    callback *run, *done;
    void *context;
};

static void finish_work(void *context)
{
    AUTO_FREE struct work *work = context;

    work->engine->work_count--;
    work->done(work->context);
}

static void run_work(void *context)
{
    struct work *work = context;

    work->run(work->context);
    loop_post(work->engine->loop, finish_work, work);
}

void engine_work(struct engine *engine, callback *work, callback *done, void *context)
{
    struct work *item = NEW(struct work);

    *item = (struct work){engine, work, done, context};
    engine->work_count++;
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
    return !TAILQ_EMPTY(&engine->changed) || store_has_writes(engine->store);
}

/* After a failed commit, new traces are forgotten, since nobody was told of them. Changes to the
 * others stay in memory and are written with each later attempt. */
static void commit(struct engine *engine)
{
    struct error failure = {0};

    live_save_all(engine);
    if (has_changes(engine)) {
        const bool committed = store_commit(engine->store, &failure) == 0;

        note_commit(engine, &failure);
        if (committed) {
            mirror_note_commit(engine->config.mirror, engine->store, engine->mirror_soon);
            engine->mirror_soon = false;
        }
        live_settle_all(engine, committed);
    }
    calls_run(calls_take_all(&engine->after_commit));
}

int engine_commit(struct engine *engine, struct error *error)
{
    commit(engine);
    *error = engine->commit_failure;
    return error->code ? -1 : 0;
}

static bool has_more_to_commit(const struct engine *engine)
{
    return engine->after_commit.count > 0 || (!engine->commit_failure.code && has_changes(engine));
}

/* The job's own traces are the job's business, and go on without us. */
static bool has_the_profiler(const struct live_trace *live)
{
    return live->schedule && live->schedule->active == live;
}

static bool is_tracing(const struct engine *engine)
{
    MAP_FOREACH(live, engine->live) {
        if (has_the_profiler(live))
            return true;
    }
    return false;
}

bool engine_turn(struct engine *engine, int limit_ms)
{
    loop_turn(engine->loop, has_more_to_commit(engine) ? 0 : limit_ms);
    commit(engine);

    const bool busy = engine->work_count > 0 || has_more_to_commit(engine);

    if (engine->winding_down && !busy && !is_tracing(engine))
        engine->down = true;
    return busy;
}

static void *run(void *context)
{
    struct engine *engine = context;

    while (!engine->leaving)
        engine_turn(engine, -1);
    return NULL;
}

static void keep_house(void *context)
{
    struct engine *engine = context;
    struct error ignored;

    store_marks_expire(engine->store, &ignored);
    store_incidents_expire(engine->store, &ignored);
    store_notifications_expire(engine->store, &ignored);
    retention_begin_round(engine);
    memory_trim();
    loop_set_timer(engine->loop, &engine->housekeeping, clock_now_ms() + HOUSEKEEPING_MS, keep_house, engine);
}

static int open_database(struct engine *engine, struct error *error)
{
    const char *data_dir = engine->config.data_dir;
    AUTO_FREE char *path = data_dir ? text_format("%s/" DATABASE_FILE, data_dir) : text_copy(STORE_IN_MEMORY);

    if (store_open(path, STORE_WRITER, &engine->store, error) < 0 ||
        (data_dir && store_follow_data_dir(engine->store, data_dir, error) < 0))
        return -1;
    return store_commit(engine->store, error);
}

int engine_new(const struct engine_config *config, struct engine **out, struct error *error)
{
    struct engine *engine = NEW(struct engine);

    engine->config = *config;
    engine->verifier = (struct verifier){config->files, config->allow_list, reading_queue_new()};
    engine->pool = pool_new(MOST_WORKERS);
    engine->booted_ms = clock_now_ms();
    engine->booted_wall_ms = clock_wall_ms();
    engine->ready = true;
    TAILQ_INIT(&engine->changed);
    if (loop_new(&engine->loop, error) < 0 || open_database(engine, error) < 0) {
        engine_free(engine);
        return -1;
    }
    mirror_sign(config->mirror, engine->store);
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

/* An agent keeps its result for the next process, which also reads the files that this one has not. */
static void end_grace(void *context)
{
    struct engine *engine = context;
    struct error error;

    error_set(&error, ERROR_INTERRUPTED, "pathprof was shut down before the job had delivered the trace");
    MAP_FOREACH(live, engine->live) {
        if (has_the_profiler(live) && !live->driver->resume && live->phase <= PHASE_CAPTURING)
            lifecycle_fail(live, &error);
    }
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
    MAP_FOREACH(live, engine->live) {
        if (has_the_profiler(live))
            lifecycle_stop(live);
    }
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

bool engine_halt(struct engine *engine)
{
    if (engine->has_thread) {
        loop_post(engine->loop, leave, engine);
        pthread_join(engine->thread, NULL);
        engine->has_thread = false;
    }
    if (engine->work_count > 0)
        return false;
    while (engine->live)
        live_free(engine->live);
    return true;
}

void engine_free(struct engine *engine)
{
    pool_free(engine->pool);
    reading_queue_free(engine->verifier.queue);
    store_free(engine->store);
    loop_free(engine->loop);
    free(engine);
}

void engine_post(struct engine *engine, callback *call, void *context)
{
    loop_post(engine->loop, call, context);
}

void engine_after_commit(struct engine *engine, callback *call, void *context)
{
    calls_add(&engine->after_commit, call, context);
}

void engine_announce(const struct engine *engine, const char *topic)
{
    if (engine->config.announce)
        engine->config.announce(engine->config.listener, topic);
}

void engine_on_digest(struct engine *engine,
                      void (*call)(void *context, const struct trace *trace, const json_t *digest),
                      void *context)
{
    engine->on_digest = call;
    engine->on_digest_context = context;
}

void engine_on_release(struct engine *engine,
                       void (*call)(void *context, const struct trace *trace, int64_t held_ms), void *context)
{
    engine->on_release = call;
    engine->on_release_context = context;
}

const struct error *engine_commit_failure(const struct engine *engine)
{
    return engine->commit_failure.code ? &engine->commit_failure : NULL;
}

const struct engine_config *engine_config(const struct engine *engine)
{
    return &engine->config;
}

const struct verifier *engine_verifier(const struct engine *engine)
{
    return &engine->verifier;
}

const struct statistics *engine_statistics(const struct engine *engine)
{
    return &engine->statistics;
}

struct store *engine_store(const struct engine *engine)
{
    return engine->store;
}

void engine_mirror_soon(struct engine *engine)
{
    engine->mirror_soon = true;
}

struct notifier *engine_notifier(const struct engine *engine)
{
    return engine->notifier;
}

void engine_set_notifier(struct engine *engine, struct notifier *notifier)
{
    engine->notifier = notifier;
}

struct loop *engine_loop(const struct engine *engine)
{
    return engine->loop;
}

uint64_t engine_version(const struct engine *engine)
{
    return engine->version;
}

bool engine_is_ready(const struct engine *engine)
{
    return engine->ready && !store_is_damaged(engine->store);
}

bool engine_is_down(const struct engine *engine)
{
    return engine->down;
}
