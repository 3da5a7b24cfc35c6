/* The engine's thread, from its start to its end. */
#include <stdlib.h>
#include <string.h>

#include "capture/engine/state.h"
#include "storage/database/data_dir.h"

enum {
    MOST_WORKERS = 4096, /* each running trace may hold one, so this must not be what a trace waits for */
    HOUSEKEEPING_MS = 60000,
    LAST_WORDS_MS = 1500, /* for the drivers to let go of the jobs */
};

static bool is_tracing(const struct engine *engine)
{
    MAP_FOREACH(live, engine->live) {
        if (live_has_profiler(live))
            return true;
    }
    return false;
}

bool engine_turn(struct engine *engine, int limit_ms)
{
    loop_turn(engine->loop, commit_is_due(engine) ? 0 : limit_ms);
    commit_changes(engine);

    const bool busy = engine->work_count > 0 || commit_is_due(engine);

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

    store_marks_expire(engine->store, NULL);
    store_incidents_expire(engine->store, NULL);
    store_notifications_expire(engine->store, NULL);
    retention_begin_round(engine);
    memory_trim();
    engine_set_timer(engine, &engine->housekeeping, HOUSEKEEPING_MS, keep_house, engine);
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
        if (live_has_profiler(live) && !live->driver->resume && live->phase <= PHASE_CAPTURING)
            lifecycle_fail(live, &error);
    }
    engine_set_timer(engine, &engine->grace, LAST_WORDS_MS, give_up, engine);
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
        if (live_has_profiler(live))
            lifecycle_stop(live);
    }
    engine_set_timer(engine, &engine->grace, notice->grace_ms, end_grace, engine);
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
