/* Each shape of loop gives the step time that the job's own log would. */
#include "tests/unit/analysis/analysis_checks.h"

static void assert_steps(struct builder *builder, const char *source, int count, double median_ms)
{
    json_auto_t *summary = summary_of(builder);
    const json_t *steps = json_object_get(summary, "steps");

    assert_figure(steps, "median_ms", median_ms);
    assert_string_equal(json_get_text(steps, "source"), source);
    assert_figure(steps, "count", count);
}

static void assert_no_steps(struct builder *builder, const char *code, const char *part)
{
    json_auto_t *summary = summary_of(builder);

    assert_true(json_is_null(json_object_get(summary, "steps")));
    assert_mentions(json_get_text(finding_of(summary, code), "message"), part);
}

static void start_line(struct builder *builder, const char *plane, const char *line)
{
    build_host(builder, "worker");
    build_plane(builder, plane);
    build_line(builder, line, 0);
}

TEST(a_step_lasts_from_one_markers_start_to_the_next)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 6, (struct tpu_step){7, .gap_ms = 80}, NULL);
    assert_steps(&builder, "dominant_module", 5, 87);
    builder_clear(&builder);
    build_tpu_job(&builder, "worker", 6, (struct tpu_step){7, .gap_ms = 80}, NULL);
    for (int i = 0; i < 6; i++)
        build_marker(&builder, "train", i, 87 * i, 0.4);
    assert_steps(&builder, "host_annotation", 5, 87);
}

TEST(markers_that_run_ahead_only_tell_how_many_runs_make_a_step)
{
    for (int runs = 1; runs <= 4; runs += 3) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_job(&builder, "worker", 5 * runs, (struct tpu_step){100}, NULL);
        for (int i = 0; i < 5; i++) {
            build_marker(&builder, "train", i, i, 0.9);
            for (int call = 0; call < 2 * runs; call++) /* JAX records each call twice */
                build_event(&builder, "PjitFunction(train)", MS(i) + US(100) * (call / 2), US(50));
        }
        assert_steps(&builder, "dominant_module", 5, 100 * runs);
    }
}

TEST(markers_with_one_number_are_one_step)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 27, (struct tpu_step){20}, NULL);
    for (int i = 3; i < 30; i++)
        build_marker(&builder, i % 5 == 4 ? "apply" : "micro", i / 5, 20 * (i - 3), 20);
    assert_steps(&builder, "host_annotation", 5, 100);
}

TEST(a_marker_within_a_traced_function_is_no_step)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 5, (struct tpu_step){150}, NULL);
    build_event(&builder, "PjitFunction(train)", 0, MS(9));
    build_marker(&builder, "iteration", 0, 1, 1);
    build_marker(&builder, "iteration", 1, 2, 1);
    assert_steps(&builder, "dominant_module", 5, 150);
}

TEST(a_steps_line_with_an_event_for_each_program_is_passed_over)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:TPU:0", "Steps");
    for (int line = 0; line < 2; line++) {
        for (int i = 0; i < 24; i++) {
            AUTO_FREE char *number = text_format("%d", i);

            build_event(&builder,
                        line == 0 ? number
                        : i % 4   ? "jit_add(2)"
                                  : "jit_train(1)",
                        MS(500) * (i / 4) + (i % 4 ? MS(496 + i % 4) : 0), i % 4 ? US(2) : MS(496));
        }
        build_line(&builder, line == 0 ? "XLA Modules" : "XLA Ops", 0);
    }
    assert_steps(&builder, "dominant_module", 6, 500);
}

TEST(runs_that_the_ends_of_the_trace_cut_are_no_steps)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:TPU:0", "XLA Modules");
    build_event(&builder, "jit_train(1)", 0, MS(30));
    build_event(&builder, "jit_train(1)", MS(30), MS(100));
    build_event(&builder, "jit_train(1)", MS(130), MS(100));
    build_event(&builder, "jit_train(1)", MS(230), MS(10));
    assert_steps(&builder, "dominant_module", 2, 100);
}

TEST(a_gpus_runs_are_found_from_an_op_outside_its_loops)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:GPU:0", "Stream #1");
    for (int i = 3; i < 58; i++)
        build_op(&builder, i % 10 == 0 ? "embed" : i % 10 == 9 ? "update" : "layer", 1, i, 0.9);
    assert_steps(&builder, "dominant_module", 4, 10);
}

TEST(the_turns_of_a_loop_are_no_steps)
{
    AUTO_BUILDER struct builder builder = {0};
    struct hlo_builder hlo = {0};

    start_line(&builder, "/device:GPU:0", "Stream #1");
    for (int i = 0; i < 30; i++)
        build_op(&builder, "layer", 1, i, 0.9);
    build_plane(&builder, "/host:metadata");
    build_instruction(&hlo, (struct instruction){"layer", "dot"});
    build_computation(&hlo, 7, false);
    build_instruction(&hlo, (struct instruction){"while", "while", .calls = 7});
    build_program(&builder, &hlo, "jit_train", 1);
    assert_no_steps(&builder, "no_full_step", "three times the step time");
}

TEST(a_cpus_runs_go_by_their_ids_on_any_thread)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/host:CPU", "thread");
    for (int thread = 0; thread < 2; thread++) {
        for (int i = 0; i < 6; i++) {
            build_op(&builder, "dot", 1, 10 * i + 4 * ((i + thread) % 2), 4);
            build_integer(&builder, "run_id", i - 3);
        }
        build_line(&builder, "thread", 0);
    }
    assert_steps(&builder, "dominant_module", 5, 10);
}

TEST(without_markers_an_optimisers_program_ends_a_step_and_a_logs_does_not)
{
    for (int is_log = 0; is_log < 2; is_log++) {
        AUTO_BUILDER struct builder builder = {0};

        start_line(&builder, "/device:TPU:0", "XLA Modules");
        for (int i = 0; i < 16; i++) {
            build_event(&builder, "jit_grad(1)", MS(10 * i), MS(9.5));
            if (i % 4 == 3)
                build_event(&builder, is_log ? "jit_mean(2)" : "jit_update(2)", MS(10 * i + 9.5), MS(0.5));
        }
        assert_steps(&builder, "dominant_module", is_log ? 16 : 4, is_log ? 10 : 40);
    }
}

TEST(a_small_repeated_program_is_not_the_step)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:TPU:0", "XLA Modules");
    build_event(&builder, "jit_train", 0, MS(900));
    build_event(&builder, "jit_tiny", MS(900), MS(1));
    build_event(&builder, "jit_tiny", MS(901), MS(1));
    assert_no_steps(&builder, "no_full_step", "no whole step");
}

TEST(the_dispatch_is_never_given_as_the_step)
{
    AUTO_BUILDER struct builder one_run = {0}, no_device = {0};

    build_tpu_job(&one_run, "worker", 1, (struct tpu_step){500}, NULL);
    start_line(&no_device, "/host:CPU", "python");
    for (int i = 0; i < 30; i++) {
        build_marker(&one_run, "train", i, i, 0.9);
        build_marker(&no_device, "train", i, i < 20 ? i : 2000 + i, 0.9);
    }
    assert_no_steps(&one_run, "dispatch_only", "one every 1.00 ms");
    assert_no_steps(&no_device, "dispatch_only", "only how fast the host dispatches");
}

TEST(a_trace_of_many_unmarked_steps_is_not_called_too_short)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:TPU:0", "XLA Ops");
    for (int i = 0; i < 30; i++)
        build_event(&builder, "fusion", MS(i), MS(1));
    assert_no_steps(&builder, "no_full_step", "where a step begins. Mark each step");
}

TEST(the_slowest_host_sets_the_pace_and_a_client_does_not)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/host:CPU", "python");
    for (int i = 0; i < 3; i++)
        build_marker(&builder, "train", i, 50 * i, 50);
    build_tpu_host(&builder, "a", 10, 5);
    build_tpu_host(&builder, "b", 9, 8);
    build_tpu_host(&builder, "c", 10, 6);

    json_auto_t *summary = summary_of(&builder);
    const json_t *series = json_object_get(json_object_get(summary, "steps"), "series");

    assert_steps(&builder, "steps_line", 9, 8);
    assert_figure(row(summary, "hosts", 2), "median_step_ms", 6);
    assert_string_equal(json_get_text(series, "host"), "b");
    assert_int_equal(row_count(series, "ms"), 9);
}

TEST(of_two_processes_in_one_file_the_slower_sets_the_pace)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 5, (struct tpu_step){10}, NULL);
    build_tpu(&builder, 5, (struct tpu_step){40}, NULL);
    assert_steps(&builder, "dominant_module", 5, 40);
}

TEST(very_many_steps_keep_their_spike)
{
    AUTO_BUILDER struct builder builder = {0};

    start_line(&builder, "/device:TPU:0", "Steps");
    for (int i = 0; i < 100000; i++)
        build_event(&builder, "step", MS(i + (i > 70001 ? 899 : 0)), MS(1));

    json_auto_t *summary = summary_of(&builder);
    const json_t *steps = json_object_get(summary, "steps"), *series = json_object_get(steps, "series");

    assert_figure(steps, "count", 100000);
    assert_figure(steps, "p95_ms", 1);
    assert_figure(series, "steps_per_point", 1024);
    assert_near(json_number_value(row(series, "ms", 70001 / 1024)), 900, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_lasts_from_one_markers_start_to_the_next),
        cmocka_unit_test(markers_that_run_ahead_only_tell_how_many_runs_make_a_step),
        cmocka_unit_test(markers_with_one_number_are_one_step),
        cmocka_unit_test(a_marker_within_a_traced_function_is_no_step),
        cmocka_unit_test(a_steps_line_with_an_event_for_each_program_is_passed_over),
        cmocka_unit_test(runs_that_the_ends_of_the_trace_cut_are_no_steps),
        cmocka_unit_test(a_gpus_runs_are_found_from_an_op_outside_its_loops),
        cmocka_unit_test(the_turns_of_a_loop_are_no_steps),
        cmocka_unit_test(a_cpus_runs_go_by_their_ids_on_any_thread),
        cmocka_unit_test(without_markers_an_optimisers_program_ends_a_step_and_a_logs_does_not),
        cmocka_unit_test(a_small_repeated_program_is_not_the_step),
        cmocka_unit_test(the_dispatch_is_never_given_as_the_step),
        cmocka_unit_test(a_trace_of_many_unmarked_steps_is_not_called_too_short),
        cmocka_unit_test(the_slowest_host_sets_the_pace_and_a_client_does_not),
        cmocka_unit_test(of_two_processes_in_one_file_the_slower_sets_the_pace),
        cmocka_unit_test(very_many_steps_keep_their_spike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
