#include "core/base/loop.h"
#include "core/base/pool.h"
#include "tests/unit/checks.h"

enum {
    TIMERS = 200,
    POSTS = 2000
};

static int64_t last_due_ms;
static size_t calls;

static void note_firing(void *context)
{
    const struct timer *timer = context;

    assert_true(timer->due_ms >= last_due_ms);
    last_due_ms = timer->due_ms;
    calls++;
}

TEST(timers_fire_in_order_however_they_were_set_and_cleared)
{
    static struct timer timers[TIMERS];
    bool set[TIMERS] = {0};
    struct error error;
    struct loop *loop = NULL;
    uint64_t seed = 3;
    size_t expected = 0;

    assert_done(loop_new(&loop, &error));
    for (int round = 0; round < 5000; round++) {
        const size_t i = random_below(&seed, TIMERS);

        if ((set[i] = random_below(&seed, 3) > 0)) /* all are long due */
            loop_set_timer(loop, &timers[i], (int64_t)random_below(&seed, 100), note_firing, &timers[i]);
        else
            loop_clear_timer(loop, &timers[i]);
    }
    for (size_t i = 0; i < TIMERS; i++)
        expected += set[i];
    calls = 0;
    loop_turn(loop, 0);
    assert_int_equal(calls, expected);
    loop_free(loop);
}

static void count(void *context)
{
    (void)context;
    calls++;
}

static void post_back(void *loop)
{
    loop_post(loop, count, NULL);
}

TEST(no_call_is_lost_between_a_pool_and_a_loop)
{
    struct pool *pool = pool_new(4);
    struct error error;
    struct loop *loop = NULL;

    assert_done(loop_new(&loop, &error));
    calls = 0;
    for (int i = 0; i < POSTS; i++) {
        pool_run(pool, post_back, loop);
        loop_turn(loop, 0);
    }
    pool_free(pool);
    loop_turn(loop, 0);
    assert_int_equal(calls, POSTS);
    loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_in_order_however_they_were_set_and_cleared),
        cmocka_unit_test(no_call_is_lost_between_a_pool_and_a_loop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
