/* Each test plants one reason for a job to be slow, beside the nearest job that is not. */
#include "tests/unit/analysis/analysis_checks.h"

static const struct tpu_step sound = {80, 10, 5, 5};

TEST(a_healthy_job_is_told_so)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "a", 20, sound, NULL);
    build_clock(&builder, 2100);
    build_tpu_job(&builder, "b", 19, (struct tpu_step){83, 7, 5, 5}, NULL);

    json_auto_t *summary = summary_of(&builder);

    assert_healthy(summary);
    assert_json(json_object_get(summary, "idle"), "[]");
}

TEST(findings_come_in_order_of_cost)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 9, (struct tpu_step){5, 35, 40, 20}, NULL);

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "copy_bound",
                 "A step takes 100 ms. The devices spend 40% of the time waiting for copies");
    assert_string_equal(json_get_text(row(summary, "findings", 1), "code"), "collective_bound");
    assert_figure(row(summary, "findings", 2), "percent", 20);
    assert_mentions(json_get_text(finding_of(summary, "host_bound"), "message"), "python_tracer_level 1");
}

TEST(the_innermost_frame_of_the_users_gets_the_blame_and_the_agents_thread_never)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 9, (struct tpu_step){20, .gap_ms = 80}, NULL);
    for (int i = 0; i < 9; i++) {
        build_event(&builder, "PjitFunction(train)", MS(100 * i), MS(1));
        build_event(&builder, "$train.py:7 next_batch", MS(100 * i + 1), MS(99));
        build_event(&builder, "$builtins next", MS(100 * i + 2), MS(98));
        build_event(&builder, "$data.py:40 load_batch", MS(100 * i + 3), MS(97));
        build_event(&builder, "$queue.py:154 get", MS(100 * i + 4), MS(96));
        build_event(&builder, "$unheard_of.py:1 wait", MS(100 * i + 5), MS(95));
    }
    build_line(&builder, "pathprof-agent", 0);
    for (int i = 0; i < 20; i++)
        build_event(&builder, "PjitFunction(own)", MS(50 * i), MS(50));

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "host_bound", "80.0 ms of each step (80%), most of it in load_batch (data.py:40)");
    assert_json(json_object_get(summary, "idle"),
                "[{'name': 'load_batch', 'source': 'data.py:40', 'host': 'worker', 'ms': 640.0}]");
}

TEST(a_loader_that_the_devices_work_hides_costs_nothing)
{
    for (int syncs = 0; syncs < 2; syncs++) {
        AUTO_BUILDER struct builder builder = {0};
        const double step_ms = syncs ? 100 : 70;

        build_tpu_job(&builder, "worker", 9, (struct tpu_step){70, .gap_ms = step_ms - 70}, NULL);
        for (int i = 0; i < 9; i++) {
            build_event(&builder, "PjitFunction(train)", MS(step_ms * i), MS(1));
            build_event(&builder, "$train.py:9 log", MS(step_ms * i + 1), MS(step_ms - 31));
            build_event(&builder, "np.asarray(jax.Array)", MS(step_ms * i + 1), MS(step_ms - 31));
            build_event(&builder, "load", MS(step_ms * (i + 1) - 30), MS(30));
        }

        json_auto_t *summary = summary_of(&builder);

        if (!syncs) {
            assert_healthy(summary);
            continue;
        }
        assert_leads(summary, "host_sync", "waits for a result in log (train.py:9)");
        assert_int_equal(row_count(summary, "findings"), 1);
        assert_string_equal(json_get_text(row(summary, "idle", 0), "name"), "load");
    }
}

TEST(the_recorders_samples_give_the_lines_without_the_python_tracer)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 9, (struct tpu_step){70, .gap_ms = 30}, NULL);
    for (int i = 0; i < 9; i++) {
        build_event(&builder, "PjitFunction(train)", MS(100 * i), MS(1));
        build_event(&builder, "np.asarray(jax.Array)", MS(100 * i + 1), MS(69));
    }
    build_line(&builder, "python", 0);
    for (int i = 0; i < 90; i++) {
        const bool waits = i % 10 < 7;

        build_event(&builder, "pathprof.sample", MS(10 * i), MS(10));
        build_text(&builder, "function", waits ? "log" : "load");
        build_text(&builder, "source", waits ? "/job/train.py:9" : "/job/data.py:4");
        build_text(&builder, "kind", waits ? "device" : "host");
    }

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "host_sync", "waits for a result in log (train.py:9)");
    assert_json(json_object_get(summary, "idle"),
                "[{'name': 'load', 'source': '/job/data.py:4', 'host': 'worker', 'ms': 240.0}]");
}

TEST(a_task_is_one_row_with_the_line_of_a_sample_taken_inside_it)
{
    for (int in_time = 0; in_time < 2; in_time++) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_job(&builder, "worker", 9, (struct tpu_step){70, .gap_ms = 30}, NULL);
        for (int i = 0; i < 9; i++) {
            build_event(&builder, "PjitFunction(train)", MS(100 * i), MS(1));
            build_event(&builder, "load", MS(100 * i + 70), MS(30));
        }
        build_line(&builder, "python", 0);
        for (int i = 0; i < 9; i++) {
            build_event(&builder, "pathprof.sample", MS(100 * i + 70), MS(in_time ? 10 : 31));
            build_text(&builder, "function", in_time ? "load" : "later");
            build_text(&builder, "source", "/job/data.py:4");
            build_text(&builder, "kind", "host");
        }

        json_auto_t *summary = summary_of(&builder);

        assert_json(json_object_get(summary, "idle"),
                    in_time ? "[{'name': 'load', 'source': '/job/data.py:4', 'host': 'worker', 'ms': 240.0}]"
                            : "[{'name': 'load', 'source': null, 'host': 'worker', 'ms': 240.0}]");
    }
}

TEST(a_marker_around_the_input_names_it)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 9, (struct tpu_step){20, .gap_ms = 80}, NULL);
    for (int i = 0; i < 9; i++) {
        build_marker(&builder, "train", i, 100 * i, 2);
        build_event(&builder, "PjitFunction(train)", MS(100 * i), MS(1));
        build_marker(&builder, "input", i + 1, 100 * i + 2, 98);
    }

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "host_bound", "most of it in input.");
}

TEST(of_hosts_that_do_not_wait_for_each_other_the_slowest_is_named_at_its_cost)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "w0", 9, (struct tpu_step){8, 2, 0, 30}, NULL);
    build_tpu_job(&builder, "w1", 9, (struct tpu_step){8, 2}, NULL);

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "slow_host", "w0 takes 40.0 ms a step, 4.0 times");
    assert_figure(row(summary, "findings", 0), "percent", 75);
}

TEST(the_straggler_is_the_host_that_waits_least)
{
    for (int computes = 0; computes < 2; computes++) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_job(&builder, "w0", 9, (struct tpu_step){40, 60}, NULL);
        build_tpu_job(&builder, "w1", 9, (struct tpu_step){computes ? 95 : 40, 5, 0, computes ? 0 : 55},
                      NULL);
        build_tpu_job(&builder, "w2", 9, (struct tpu_step){40, 61}, NULL);

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, "slow_host",
                     computes ? "for w1 in collectives: its device computes for longer"
                              : "for w1 in collectives: its devices have no work");
        assert_string_equal(json_get_text(row(summary, "findings", 0), "host"), "w1");
        assert_null(finding_of(summary, "collective_bound"));
    }
}

/* Host 1 starts each step 40 ms after host 0, whose own loop either waits for that or does not. */
static void build_cpu_pair(struct builder *builder, bool waits)
{
    for (int host = 0; host < 2; host++) {
        build_host(builder, host ? "w1" : "w0");
        build_plane(builder, "/host:CPU");
        build_line(builder, "python", 0);
        for (int i = 0; i < 20; i++) {
            const double late_ms = 100 * i + 40 + i * i % 5,
                         last_end_ms = 100 * i - 59 + (i - 1) * (i - 1) % 5;
            const double start_ms = host ? late_ms : waits ? last_end_ms + 59 : 100 * i;

            build_event(builder, "PjitFunction(train)", MS(start_ms), US(1));
            build_op(builder, "all-reduce", 1, start_ms, late_ms + 1 - start_ms);
            build_integer(builder, "run_id", i);
        }
    }
}

TEST(a_host_that_is_only_out_of_phase_is_no_straggler)
{
    for (int waits = 0; waits < 2; waits++) {
        AUTO_BUILDER struct builder builder = {0};

        build_cpu_pair(&builder, waits);

        json_auto_t *summary = summary_of(&builder);

        assert_string_equal(json_get_text(finding_of(summary, "slow_host"), "host"), waits ? "w1" : "");
    }
}

TEST(a_spike_is_blamed_on_the_host_that_paused)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "w0", 30, sound, &(struct tpu_step){80, 810, 5, 5});
    build_tpu_job(&builder, "w1", 30, sound, &(struct tpu_step){80, 10, 5, 805});
    for (int i = 0; i < 3; i++)
        build_event(&builder, "checkpoint", MS(500 + 1800 * i), MS(800));

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "step_spike", "One step in every 10 takes up to 900 ms on w1");
    assert_mentions(json_get_text(summary, "verdict"), "most of it in checkpoint");
    assert_null(finding_of(summary, "host_bound"));
    assert_null(finding_of(summary, "slow_host"));
}

TEST(a_job_that_stops_is_stalled_unless_its_host_goes_on_or_compiles)
{
    static const char *const tails[] = {"MemoryAllocation", "PjitFunction(train)",
                                        "lower_sharding_computation", "$profiler.py:1 stop_trace"};

    for (size_t tail = 0; tail < COUNT(tails); tail++) {
        AUTO_BUILDER struct builder builder = {0};

        for (int host = 0; host < 2; host++) {
            build_tpu_job(&builder, host ? "w1" : "w0", 10, sound, NULL);
            for (int i = 0; i < 12 - 2 * host; i++)
                build_marker(&builder, "train", i, 100 * i, 1);
            build_event(&builder, tails[tail], MS(tail == 1 ? 5900 : 1200), MS(1));
            build_clock(&builder, 6000);
        }

        json_auto_t *summary = summary_of(&builder);

        if (tail == 0)
            assert_leads(summary, "stalled", "of the trace: w1 stopped first");
        else
            assert_null(finding_of(summary, "stalled"));
    }
}

TEST(a_recompilation_names_its_function_its_call_and_the_shape)
{
    AUTO_BUILDER struct builder builder = {0};
    struct hlo_builder hlo = {0};

    build_tpu_job(&builder, "worker", 9, sound, &(struct tpu_step){80, 10, 5, 905});
    build_event(&builder, "PjitFunction(train)", MS(500), MS(900));
    build_event(&builder, "PjitFunction(tanh)", MS(510), MS(10));
    build_event(&builder, "backend_compile_and_load", MS(700), MS(600));
    build_plane(&builder, "/host:metadata");
    for (unsigned id = 1; id <= 2; id++) {
        build_frame(&hlo, build_frame(&hlo, 0, "/job/main.py", "<module>", 50), "/job/main.py", "train", 3);
        build_argument(&hlo, 32 + id);
        build_program(&builder, &hlo, "jit_train", id);
    }

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "compiled_in_window",
                 "train (main.py:50), as an argument changed from float32[33] to float32[34]");
    assert_json(json_object_get(json_object_get(summary, "compilations"), "functions"),
                "[{'name': 'train', 'source': '/job/main.py:50', 'count': 1, 'total_ms': 600.0}]");
    assert_null(finding_of(summary, "step_spike"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_job_is_told_so),
        cmocka_unit_test(findings_come_in_order_of_cost),
        cmocka_unit_test(the_innermost_frame_of_the_users_gets_the_blame_and_the_agents_thread_never),
        cmocka_unit_test(a_loader_that_the_devices_work_hides_costs_nothing),
        cmocka_unit_test(the_recorders_samples_give_the_lines_without_the_python_tracer),
        cmocka_unit_test(a_task_is_one_row_with_the_line_of_a_sample_taken_inside_it),
        cmocka_unit_test(a_marker_around_the_input_names_it),
        cmocka_unit_test(of_hosts_that_do_not_wait_for_each_other_the_slowest_is_named_at_its_cost),
        cmocka_unit_test(the_straggler_is_the_host_that_waits_least),
        cmocka_unit_test(a_host_that_is_only_out_of_phase_is_no_straggler),
        cmocka_unit_test(a_spike_is_blamed_on_the_host_that_paused),
        cmocka_unit_test(a_job_that_stops_is_stalled_unless_its_host_goes_on_or_compiles),
        cmocka_unit_test(a_recompilation_names_its_function_its_call_and_the_shape),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
