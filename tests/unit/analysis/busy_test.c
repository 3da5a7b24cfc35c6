#include "analysis/passes/busy.h"

#include <stdlib.h>
#include <sys/param.h>

#include "tests/unit/analysis/analysis_checks.h"

static int by_start(const void *a, const void *b)
{
    const struct interval *x = a, *y = b;

    return (x->start > y->start) - (x->start < y->start);
}

static double exact_percent(struct interval *all, size_t count)
{
    qsort(all, count, sizeof *all, by_start);

    int64_t covered = 0, reached = all[0].start;

    for (size_t i = 0; i < count; i++) {
        covered += MAX(0, all[i].end - MAX(all[i].start, reached));
        reached = MAX(reached, all[i].end);
    }
    return 100 * (double)covered / (double)(reached - all[0].start);
}

/* Each line is in order, and starts anywhere, before or after the others. */
static void check_lines(uint64_t seed, size_t lines, size_t per_line, double tolerance)
{
    AUTO_FREE struct interval *all = memory_new(lines * per_line, sizeof *all);
    AUTO(busy_clear) struct busy busy = {0};
    int64_t now = 0;

    for (size_t i = 0; i < lines * per_line; i++) {
        if (i % per_line == 0)
            now = (int64_t)random_below(&seed, per_line * US(8)) - (int64_t)per_line * US(4);
        all[i].start = now += (int64_t)random_below(&seed, US(10));
        all[i].end = now += 1 + (int64_t)random_below(&seed, US(4));
        busy_add(&busy, all[i]);
    }

    const double percent = busy_percent(&busy), expected = exact_percent(all, lines * per_line);

    assert_near(percent, expected, tolerance);
}

TEST(the_union_of_few_intervals_is_exact)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        check_lines(seed, 1 + seed % 5, 1 + seed, 1e-9);
    check_lines(1, 4, 16384, 1e-9);
}

TEST(the_union_of_very_many_is_close)
{
    check_lines(1, 1, 600000, 0.01);
    check_lines(2, 5, 100000, 0.01);
}

TEST(an_instant_is_not_busy)
{
    AUTO(busy_clear) struct busy busy = {0};

    busy_add(&busy, (struct interval){5, 5});
    assert_near(busy_percent(&busy), 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_union_of_few_intervals_is_exact),
        cmocka_unit_test(the_union_of_very_many_is_close),
        cmocka_unit_test(an_instant_is_not_busy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
