/* What the engine offers to the code that runs on its thread: workers, timers, and a view of its state. */
#include "capture/engine/state.h"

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

void engine_set_timer(const struct engine *engine, struct timer *timer, int64_t in_ms, callback *fire,
                      void *context)
{
    loop_set_timer(engine->loop, timer, clock_now_ms() + in_ms, fire, context);
}

void engine_clear_timer(const struct engine *engine, struct timer *timer)
{
    loop_clear_timer(engine->loop, timer);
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

const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS] = {5,    10,    25,    100,    250,   1000,
                                                       2500, 10000, 30000, 120000, 600000};

void histogram_observe(struct histogram *histogram, int64_t duration_ms)
{
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->up_to[i] += duration_ms <= histogram_bounds_ms[i];
    histogram->count++;
    histogram->sum_ms += duration_ms;
}
