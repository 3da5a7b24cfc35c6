#include "core/base/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "core/base/clock.h"
#include "core/base/memory.h"

enum {
    IDLE_SECONDS = 30,
    RETRY_MS = 10
};

struct pool {
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t work_added, thread_left;
    struct calls waiting;
    size_t threads, idle_threads, most_threads;
    bool closing;
};

struct pool *pool_new(size_t most_threads)
{
    struct pool *pool = NEW(struct pool);
    pthread_condattr_t monotonic;

    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_added, &monotonic);
    pthread_cond_init(&pool->thread_left, NULL);
    pool->most_threads = most_threads;
    return pool;
}

static bool await_work(struct pool *pool)
{
    const struct timespec until = {.tv_sec = clock_now_ms() / SECOND_MS + IDLE_SECONDS};

    pool->idle_threads++;
    while (pool->waiting.count == 0 && !pool->closing)
        if (pthread_cond_timedwait(&pool->work_added, &pool->lock, &until) != 0)
            break;
    pool->idle_threads--;
    return pool->waiting.count > 0;
}

static void *serve(void *context)
{
    struct pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (await_work(pool)) {
        const struct calls work = calls_take_one(&pool->waiting);

        pthread_mutex_unlock(&pool->lock);
        calls_run(work);
        pthread_mutex_lock(&pool->lock);
    }
    pool->threads--;
    pthread_cond_signal(&pool->thread_left);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* If no thread can be had, one of the others takes the work later; there must be one. */
static void add_thread(struct pool *pool)
{
    pthread_t thread;

    while (pthread_create(&thread, NULL, serve, pool) != 0) {
        if (pool->threads > 0)
            return;
        clock_sleep_ms(RETRY_MS);
    }
    pthread_detach(thread);
    pool->threads++;
}

void pool_run(struct pool *pool, callback *work, void *context)
{
    pthread_mutex_lock(&pool->lock);
    calls_add(&pool->waiting, work, context);
    if (pool->waiting.count > pool->idle_threads && pool->threads < pool->most_threads)
        add_thread(pool);
    pthread_cond_signal(&pool->work_added);
    pthread_mutex_unlock(&pool->lock);
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work_added);
    while (pool->threads > 0)
        pthread_cond_wait(&pool->thread_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_destroy(&pool->work_added);
    pthread_cond_destroy(&pool->thread_left);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
