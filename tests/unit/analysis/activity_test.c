#include "analysis/timeline/activity.h"

#include "core/base/table.h"
#include "tests/unit/analysis/analysis_checks.h"

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct span *)a)->time.start, ((const struct span *)b)->time.start);
}

/* The union of the sorted spans of all layers up to this one, within a time. */
static double covered(const struct span *all, size_t count, enum layer last, struct interval within)
{
    int64_t sum = 0, reached = within.start;

    for (size_t i = 0; i < count; i++) {
        if (all[i].what > last)
            continue;
        sum += MAX(0, MIN(all[i].time.end, within.end) - MAX(all[i].time.start, reached));
        reached = MAX(reached, all[i].time.end);
    }
    return (double)sum;
}

/* Each line is in order, and starts anywhere, before or after the others. */
static void check_lines(uint64_t seed, size_t lines, size_t per_line, double tolerance_percent)
{
    const size_t count = lines * per_line;
    AUTO_FREE struct span *all = memory_new(count, sizeof *all);
    AUTO(activity_clear) struct activity activity = {0};
    int64_t now = 0;

    for (size_t i = 0; i < count; i++) {
        if (i % per_line == 0)
            now = (int64_t)random_below(&seed, per_line * US(8)) - (int64_t)per_line * US(4);
        all[i].time.start = now += (int64_t)random_below(&seed, US(10));
        all[i].time.end = now += 1 + (int64_t)random_below(&seed, US(4));
        all[i].what = (uint32_t)random_below(&seed, LAYER_COPY + 1);
        activity_add(&activity, all[i].time, all[i].what);
    }
    activity_seal(&activity);
    SORT(all, count, by_start);

    const int64_t length = interval_length(activity.ops);
    const double tolerance = (double)length * tolerance_percent / 100;

    for (int part = 0; part < 3; part++) {
        const struct interval within = {activity.ops.start + length / 5 * part,
                                        activity.ops.end - length / 7 * part};
        const struct usage usage = activity_during(&activity, within);

        assert_near(usage.compute, covered(all, count, LAYER_COMPUTE, within), tolerance);
        assert_near(usage.compute + usage.collective, covered(all, count, LAYER_COLLECTIVE, within),
                    tolerance);
        assert_near(usage_busy(usage), covered(all, count, LAYER_COPY, within), tolerance);
    }
}

TEST(few_intervals_are_exact)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        check_lines(seed, 1 + seed % 5, 1 + seed, 1e-9);
}

TEST(very_many_are_close)
{
    check_lines(1, 4, 16000, 0.02);
    check_lines(1, 1, 300000, 0.05);
    check_lines(2, 5, 50000, 0.05);
}

TEST(a_quantile_is_that_of_the_sorted_values)
{
    uint64_t seed = 1;

    for (size_t count = 1; count < 60; count++) {
        double values[60];

        for (size_t i = 0; i < count; i++) {
            const size_t place = random_below(&seed, i + 1);

            values[i] = place < i ? values[place] : 0;
            values[place] = floor((double)i / 3);
        }
        for (size_t rank = 0; count > 1 && rank < count; rank++)
            assert_near(quantile(values, count, (double)rank / (double)(count - 1)), floor((double)rank / 3),
                        1e-9);
    }
    assert_near(quantile((double[]){4, 1}, 2, 0.5), 2.5, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_intervals_are_exact),
        cmocka_unit_test(very_many_are_close),
        cmocka_unit_test(a_quantile_is_that_of_the_sorted_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
