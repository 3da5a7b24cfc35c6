#include "core/base/loop.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/memory.h"

struct loop {
    int epoll, bell;
    struct watch bell_watch;
    pthread_mutex_t lock; /* guards posted */
    struct calls posted;
    struct timer **heap; /* soonest first, from index 1 */
    size_t timer_count, heap_size;
};

static void run_posted(void *context)
{
    struct loop *loop = context;
    eventfd_t rings;

    eventfd_read(loop->bell, &rings);
    pthread_mutex_lock(&loop->lock);
    const struct calls calls = calls_take_all(&loop->posted);
    pthread_mutex_unlock(&loop->lock);
    calls_run(calls);
}

int loop_new(struct loop **out, struct error *error)
{
    struct loop *loop = NEW(struct loop);

    pthread_mutex_init(&loop->lock, NULL);
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    loop->bell_watch = (struct watch){run_posted, loop};
    if (loop_watch(loop, loop->bell, EPOLLIN, &loop->bell_watch) < 0) {
        error_set(error, ERROR_OVERLOADED, "cannot make an event loop: %s", strerror(errno));
        loop_free(loop);
        return -1;
    }
    *out = loop;
    return 0;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    /* The last poster may not have let go of the lock yet. */
    pthread_mutex_lock(&loop->lock);
    pthread_mutex_unlock(&loop->lock);
    pthread_mutex_destroy(&loop->lock);
    close(loop->epoll);
    close(loop->bell);
    free(loop->heap);
    free(loop);
}

void loop_post(struct loop *loop, callback *run, void *context)
{
    pthread_mutex_lock(&loop->lock);
    calls_add(&loop->posted, run, context);
    if (loop->posted.count == 1)
        eventfd_write(loop->bell, 1);
    pthread_mutex_unlock(&loop->lock);
}

static void place(struct loop *loop, struct timer *timer, size_t position)
{
    loop->heap[position] = timer;
    timer->position = position;
}

/* Puts a timer where it belongs, starting from a hole at this position. */
static void settle(struct loop *loop, struct timer *timer, size_t position)
{
    struct timer **heap = loop->heap;

    for (; position > 1 && heap[position / 2]->due_ms > timer->due_ms; position /= 2)
        place(loop, heap[position / 2], position);
    for (size_t child; (child = position * 2) <= loop->timer_count; position = child) {
        if (child < loop->timer_count && heap[child + 1]->due_ms < heap[child]->due_ms)
            child++;
        if (heap[child]->due_ms >= timer->due_ms)
            break;
        place(loop, heap[child], position);
    }
    place(loop, timer, position);
}

void loop_clear_timer(struct loop *loop, struct timer *timer)
{
    if (timer->position == 0)
        return;

    struct timer *last = loop->heap[loop->timer_count--];

    if (last != timer)
        settle(loop, last, timer->position);
    timer->position = 0;
}

void loop_set_timer(struct loop *loop, struct timer *timer, int64_t due_ms, callback *fire, void *context)
{
    loop_clear_timer(loop, timer);
    *timer = (struct timer){.due_ms = due_ms, .fire = fire, .context = context};
    if (++loop->timer_count >= loop->heap_size) {
        loop->heap_size = loop->timer_count * 2;
        loop->heap = memory_resize(loop->heap, loop->heap_size, sizeof(struct timer *));
    }
    settle(loop, timer, loop->timer_count);
}

int loop_watch(struct loop *loop, int descriptor, uint32_t events, struct watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    return epoll_ctl(loop->epoll, EPOLL_CTL_ADD, descriptor, &event);
}

void loop_unwatch(struct loop *loop, int descriptor)
{
    epoll_ctl(loop->epoll, EPOLL_CTL_DEL, descriptor, NULL);
}

static int wait_ms(const struct loop *loop, int limit_ms)
{
    if (loop->timer_count == 0)
        return limit_ms;

    const int64_t until_due = MAX(loop->heap[1]->due_ms - clock_now_ms(), 0);

    return (int)MIN(until_due, limit_ms < 0 ? HOUR_MS : limit_ms);
}

void loop_turn(struct loop *loop, int limit_ms)
{
    struct epoll_event events[64];
    const int count = epoll_wait(loop->epoll, events, COUNT(events), wait_ms(loop, limit_ms));

    for (int i = 0; i < count; i++) {
        const struct watch *watch = events[i].data.ptr;

        watch->ready(watch->context);
    }
    for (const int64_t now = clock_now_ms(); loop->timer_count > 0 && loop->heap[1]->due_ms <= now;) {
        struct timer *timer = loop->heap[1];

        loop_clear_timer(loop, timer);
        timer->fire(timer->context);
    }
}
