#include "tests/unit/analysis/analysis_checks.h"

static void assert_op(const json_t *summary, size_t rank, const char *name, double self_ms, double total_ms,
                      int count)
{
    const json_t *op = row(summary, "top_ops", rank);

    assert_string_equal(json_get_text(op, "name"), name);
    assert_figure(op, "self_ms", self_ms);
    assert_figure(op, "total_ms", total_ms);
    assert_figure(op, "count", count);
}

static void assert_steps(struct builder *builder, const char *source, int count, double median_ms)
{
    json_auto_t *summary = summary_of(builder);
    const json_t *steps = json_object_get(summary, "steps");

    assert_string_equal(json_get_text(steps, "source"), source);
    assert_figure(steps, "count", count);
    assert_figure(steps, "median_ms", median_ms);
}

static void start_tpu_line(struct builder *builder, const char *line)
{
    build_host(builder, "worker");
    build_plane(builder, "/device:TPU:0");
    build_line(builder, line, 0);
}

TEST(self_time_leaves_out_nested_ops_in_any_order)
{
    static const struct {
        const char *name;
        int start, duration;
    } runs[] = {{"while", 0, 20}, {"call", 0, 9}, {"dot", 1, 6}, {"dot", 10, 7}, {"add", 30, 10}};

    for (size_t first = 0; first < 2 * COUNT(runs); first++) {
        AUTO_BUILDER struct builder builder = {0};

        start_tpu_line(&builder, "XLA Ops");
        for (size_t i = 0; i < COUNT(runs); i++) {
            const size_t at = (first < COUNT(runs) ? first + i : first - i) % COUNT(runs);

            build_event(&builder, runs[at].name, MS(runs[at].start), MS(runs[at].duration));
        }

        json_auto_t *summary = summary_of(&builder);

        assert_op(summary, 0, "dot", 13, 13, 2);
        assert_op(summary, 1, "add", 10, 10, 1);
        assert_op(summary, 2, "while", 4, 20, 1);
        assert_op(summary, 3, "call", 3, 9, 1);
        assert_figure(row(summary, "devices", 0), "busy_percent", 75);
    }
}

TEST(a_long_loop_holds_all_of_its_ops)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Ops");
    build_event(&builder, "while", 0, MS(400));
    for (int i = 0; i < 40000; i++)
        build_event(&builder, "dot", i * US(10), US(9));

    json_auto_t *summary = summary_of(&builder);

    assert_op(summary, 1, "while", 40, 400, 1);
}

TEST(overlapping_inner_ops_are_not_taken_twice)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Ops");
    build_event(&builder, "outer", 0, MS(10));
    build_event(&builder, "inner", MS(1), MS(6));
    build_event(&builder, "inner", MS(3), MS(6));

    json_auto_t *summary = summary_of(&builder);

    assert_op(summary, 1, "outer", 2, 10, 1);
}

TEST(tpu_ops_go_by_display_name_and_add_up_over_devices)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    for (int i = 0; i < 2; i++) {
        build_plane(&builder, i ? "/device:TPU:1" : "/device:TPU:0");
        build_description(&builder, "%dot = f32[8] dot()", "dot", "convolution");
        build_description(&builder, "%dot = f32[9] dot()", "dot", "convolution");
        build_line(&builder, "XLA Ops", 0);
        build_event(&builder, "%dot = f32[8] dot()", 0, MS(1));
        build_event(&builder, "%dot = f32[9] dot()", MS(1), MS(2));
        build_line(&builder, "Async XLA Ops", 0);
        build_event(&builder, "copy-start", 0, MS(50));
    }

    json_auto_t *summary = summary_of(&builder);

    assert_int_equal(row_count(summary, "top_ops"), 1);
    assert_op(summary, 0, "dot", 6, 6, 4);
    assert_string_equal(json_get_text(row(summary, "devices", 1), "name"), "/device:TPU:1");
    assert_string_equal(json_get_text(row(summary, "devices", 1), "host"), "worker");
}

TEST(gpu_streams_unite_and_launches_are_not_ops)
{
    AUTO_BUILDER struct builder builder = {0};
    const int64_t wall_clock_ns = 1700000000000000000;

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", wall_clock_ns);
    build_event(&builder, "launch", 0, MS(90));
    build_reference(&builder, "hlo_op", "conv");
    build_plane(&builder, "/device:GPU:0");
    build_line(&builder, "Stream #1(Compute)", wall_clock_ns + 2000000);
    build_event(&builder, "kernel", 0, MS(4));
    build_reference(&builder, "hlo_op", "conv");
    build_event(&builder, "kernel", MS(7), MS(1));
    build_text(&builder, "hlo_op", "conv");
    build_line(&builder, "Stream #2(MemcpyH2D)", wall_clock_ns);
    build_event(&builder, "MemcpyH2D", 0, MS(3));
    build_line(&builder, "XLA Ops", wall_clock_ns);
    build_event(&builder, "conv", 0, MS(10));
    build_plane(&builder, "/device:GPU:1");

    json_auto_t *summary = summary_of(&builder);

    assert_op(summary, 0, "conv", 5, 5, 2);
    assert_op(summary, 1, "MemcpyH2D", 3, 3, 1);
    assert_int_equal(row_count(summary, "devices"), 1);
    assert_figure(row(summary, "devices", 0), "busy_percent", 70);
}

TEST(a_cpu_job_has_ops_and_a_device)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    for (int i = 0; i < 2; i++) {
        build_line(&builder, "thread", 0);
        build_event(&builder, "Execute", 0, MS(50));
        build_event(&builder, "dot", i * MS(3), MS(1));
        build_reference(&builder, "hlo_op", "dot");
    }

    json_auto_t *summary = summary_of(&builder);

    assert_figure(summary, "events", 4);
    assert_op(summary, 0, "dot", 2, 2, 2);
    assert_string_equal(json_get_text(row(summary, "devices", 0), "name"), "/host:CPU");
    assert_figure(row(summary, "devices", 0), "busy_percent", 50);
    assert_true(json_is_null(json_object_get(summary, "steps")));
    assert_true(json_is_null(json_object_get(row(summary, "hosts", 0), "median_step_ms")));
}

TEST(steps_come_from_the_best_source)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Modules");
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *name = text_format("jit_init_%d", i);

        build_event(&builder, name, 0, US(1));
        build_event(&builder, "jit_tiny", 0, US(1));
    }
    for (int i = 0; i < 4; i++)
        build_event(&builder, "jit_train", 0, MS(10 + i));
    assert_steps(&builder, "dominant_module", 4, 11.5);

    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    for (int i = 0; i < 5; i++) {
        build_event(&builder, i < 3 ? "train" : "eval", 0, i < 3 ? MS(7) : MS(1));
        build_integer(&builder, "step_num", i);
    }
    assert_steps(&builder, "host_annotation", 3, 7);

    for (int i = 1; i < 3; i++) {
        build_plane(&builder, i == 1 ? "/device:TPU:1" : "/device:TPU:2");
        build_line(&builder, "Steps", 0);
        build_event(&builder, "0", 0, MS(20));
        build_event(&builder, "1", MS(20), MS(22));
    }
    assert_steps(&builder, "steps_line", 2, 21);
}

TEST(a_small_repeated_program_is_not_the_step)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Modules");
    build_event(&builder, "jit_train", 0, MS(900));
    build_event(&builder, "jit_tiny", MS(900), MS(1));
    build_event(&builder, "jit_tiny", MS(901), MS(1));

    json_auto_t *summary = summary_of(&builder);

    assert_true(json_is_null(json_object_get(summary, "steps")));
}

TEST(the_slowest_host_sets_the_pace)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "a", 10, 5);
    build_tpu_host(&builder, "b", 9, 8);
    build_tpu_host(&builder, "c", 10, 6);

    json_auto_t *summary = summary_of(&builder);
    const json_t *steps = json_object_get(summary, "steps");

    assert_steps(&builder, "steps_line", 9, 8);
    assert_figure(steps, "p95_ms", 8);
    assert_figure(row(summary, "hosts", 2), "median_step_ms", 6);
    assert_string_equal(json_get_text(json_object_get(steps, "series"), "host"), "b");
    assert_int_equal(row_count(json_object_get(steps, "series"), "ms"), 9);
}

TEST(very_many_steps_keep_their_quantiles_and_their_spike)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "Steps");
    for (int i = 0; i < 100000; i++)
        build_event(&builder, "step", 0, i == 70001 ? MS(900) : US(i));

    json_auto_t *summary = summary_of(&builder);
    const json_t *steps = json_object_get(summary, "steps"), *series = json_object_get(steps, "series");

    assert_figure(steps, "count", 100000);
    assert_figure(steps, "max_ms", 900);
    assert_near(json_get_number(steps, "median_ms"), 50, 1);
    assert_near(json_get_number(steps, "p95_ms"), 95, 1);
    assert_figure(series, "steps_per_point", 1024);
    assert_int_equal(row_count(series, "ms"), 98);
    assert_near(json_number_value(row(series, "ms", 70001 / 1024)), 900, 0);
}

TEST(the_digest_of_a_huge_job_is_bounded_and_keeps_the_worst)
{
    AUTO_BUILDER struct builder builder = {0};

    for (int i = 0; i < 1100; i++) {
        AUTO_FREE char *name = text_format("worker-%d", i);

        build_tpu_host(&builder, name, 2, i == 1099 ? 50 : 5);
        build_event(&builder, name, i == 1098 ? MS(1000) : MS(10), US(1));
    }

    json_auto_t *digest = digest_of(builder_files(&builder), false), *summary = digest_summary(digest);
    AUTO_FREE char *text = json_print(digest);

    assert_figure(digest, "version", 1);
    assert_true(strlen(text) < 150000);
    assert_figure(summary, "host_count", 1100);
    assert_int_equal(row_count(summary, "top_ops"), 20);
    assert_int_equal(row_count(summary, "hosts"), 1024);
    assert_string_equal(json_get_text(row(summary, "hosts", 0), "name"), "worker-1099");
    assert_string_equal(json_get_text(row(summary, "devices", 0), "host"), "worker-1098");
}

TEST(ops_beyond_the_limit_on_names_still_count)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Ops");
    for (int i = 0; i < 101000; i++) {
        AUTO_FREE char *name = text_format("op.%d", i);

        build_event(&builder, name, i * US(1), US(1));
    }

    json_auto_t *summary = summary_of(&builder);

    assert_op(summary, 0, "(other ops)", 1, 1, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(self_time_leaves_out_nested_ops_in_any_order),
        cmocka_unit_test(a_long_loop_holds_all_of_its_ops),
        cmocka_unit_test(overlapping_inner_ops_are_not_taken_twice),
        cmocka_unit_test(tpu_ops_go_by_display_name_and_add_up_over_devices),
        cmocka_unit_test(gpu_streams_unite_and_launches_are_not_ops),
        cmocka_unit_test(a_cpu_job_has_ops_and_a_device),
        cmocka_unit_test(steps_come_from_the_best_source),
        cmocka_unit_test(a_small_repeated_program_is_not_the_step),
        cmocka_unit_test(the_slowest_host_sets_the_pace),
        cmocka_unit_test(very_many_steps_keep_their_quantiles_and_their_spike),
        cmocka_unit_test(the_digest_of_a_huge_job_is_bounded_and_keeps_the_worst),
        cmocka_unit_test(ops_beyond_the_limit_on_names_still_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
