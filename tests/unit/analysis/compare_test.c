#include "tests/unit/analysis/analysis_checks.h"

static json_t *compare(struct builder *trace, struct builder *base)
{
    json_auto_t *digest = digest_of(builder_files(trace), false);
    json_auto_t *base_digest = digest_of(builder_files(base), false);

    return digest_compare(digest, base_digest);
}

static void assert_change(const json_t *comparison, size_t rank, const char *name, double base_ms, double ms)
{
    const json_t *op = row(comparison, "ops", rank);

    assert_string_equal(json_get_text(op, "name"), name);
    assert_figure(op, "base_ms", base_ms);
    assert_figure(op, "ms", ms);
    assert_figure(op, "change_ms", ms - base_ms);
}

TEST(changes_are_per_step_whatever_the_length_and_the_hosts)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 100, 4);
    build_tpu_host(&trace, "a", 3, 5);
    build_tpu_host(&trace, "b", 4, 5);

    json_auto_t *slower = compare(&trace, &base), *faster = compare(&base, &trace);

    assert_string_equal(json_get_text(slower, "per"), "step");
    assert_figure(json_object_get(slower, "step"), "change_ms", 1);
    assert_figure(json_object_get(slower, "step"), "change_percent", 25);
    assert_change(slower, 0, "matmul", 3, 4);
    assert_change(slower, 1, "reduce", 1, 1);
    assert_int_equal(row_count(slower, "warnings"), 0);
    assert_change(faster, 0, "matmul", 4, 3);
}

TEST(ops_that_come_or_go_count_in_full)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 2, 4);
    build_event(&base, "gone", MS(8), MS(6));
    build_tpu_host(&trace, "a", 2, 4);
    build_event(&trace, "new", MS(8), MS(4));

    json_auto_t *comparison = compare(&trace, &base);

    assert_change(comparison, 0, "gone", 3, 0);
    assert_change(comparison, 1, "new", 0, 2);
}

TEST(an_op_too_small_to_be_kept_is_not_taken_for_a_new_one)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 1, 50);
    build_tpu_host(&trace, "a", 1, 51);
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *name = text_format("op.%03d", i);

        build_event(&base, name, MS(100 + 20 * i), MS(10));
        build_event(&trace, name, MS(100 + 20 * i), i == 199 ? MS(10.5) : MS(10));
    }

    json_auto_t *comparison = compare(&trace, &base);

    assert_change(comparison, 0, "matmul", 49, 50);
    assert_true(json_is_null(json_object_get(row(comparison, "ops", 1), "base_ms")));
    assert_figure(row(comparison, "ops", 1), "change_ms", 0.5);
    assert_int_equal(row_count(comparison, "ops"), 20);
}

TEST(without_steps_ops_are_compared_per_call)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 50, 4);
    build_tpu_host(&trace, "a", 0, 0);
    build_event(&trace, "matmul", 0, MS(3));
    build_event(&trace, "reduce", MS(3), MS(2));

    json_auto_t *comparison = compare(&trace, &base);

    assert_true(json_is_null(json_object_get(comparison, "step")));
    assert_string_equal(json_get_text(comparison, "per"), "call");
    assert_change(comparison, 0, "reduce", 1, 2);
    assert_mentions(json_get_text(row(comparison, "warnings", 0), "message"),
                    "This trace shows no whole step");
}

TEST(steps_of_different_sources_draw_a_warning)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 2, 4);
    build_host(&trace, "a");
    build_plane(&trace, "/host:CPU");
    build_line(&trace, "python", 0);
    build_event(&trace, "train", 0, MS(1));
    build_integer(&trace, "step_num", 0);

    json_auto_t *comparison = compare(&trace, &base);

    assert_string_equal(json_get_text(row(comparison, "warnings", 0), "code"), "step_sources_differ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_are_per_step_whatever_the_length_and_the_hosts),
        cmocka_unit_test(ops_that_come_or_go_count_in_full),
        cmocka_unit_test(an_op_too_small_to_be_kept_is_not_taken_for_a_new_one),
        cmocka_unit_test(without_steps_ops_are_compared_per_call),
        cmocka_unit_test(steps_of_different_sources_draw_a_warning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
