/* Each test plants one reason for a job to be slow, beside the nearest job that is not. */
#include "tests/unit/analysis/analysis_checks.h"

static const struct tpu_step sound = {88, 4, 4, 4};

TEST(a_healthy_job_is_told_so)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "a", 20, sound, NULL);
    build_clock(&builder, 2100);
    build_tpu_job(&builder, "b", 19, (struct tpu_step){90, 2, 4, 4}, NULL);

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

        build_sample(&builder, 10 * i, 10, waits ? "log" : "load",
                     waits ? "/job/train.py:9" : "/job/data.py:4", waits ? "device" : "host");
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
        for (int i = 0; i < 9; i++)
            build_sample(&builder, 100 * i + 70, in_time ? 10 : 31, in_time ? "load" : "later",
                         "/job/data.py:4", "host");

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
        build_tpu_job(&builder, "w1", 9, (struct tpu_step){computes ? 96 : 40, 4, 0, computes ? 0 : 56},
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

    build_tpu_job(&builder, "w0", 30, sound, &(struct tpu_step){88, 804, 4, 4});
    build_tpu_job(&builder, "w1", 30, sound, &(struct tpu_step){88, 4, 4, 804});
    for (int i = 0; i < 3; i++)
        build_event(&builder, "checkpoint", MS(500 + 1800 * i), MS(800));

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "step_spike",
                 "One step in every 10 takes up to 900 ms, which costs 45% of the time");
    assert_mentions(json_get_text(summary, "verdict"), "a wait for w1, most of it in checkpoint");
    assert_null(finding_of(summary, "collective_bound"));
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

    build_tpu_job(&builder, "worker", 9, sound, &(struct tpu_step){88, 4, 4, 904});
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

TEST(a_loss_is_a_finding_from_5_percent_on)
{
    static const char *const codes[] = {"collective_bound", "copy_bound", "host_bound"};

    for (size_t i = 0; i < 2 * COUNT(codes); i++) {
        AUTO_BUILDER struct builder builder = {0};
        double ms[COUNT(codes)] = {0};

        ms[i / 2] = i % 2 ? 5.5 : 4.5;
        build_tpu_job(&builder, "worker", 9, (struct tpu_step){100 - ms[i / 2], ms[0], ms[1], ms[2]}, NULL);

        json_auto_t *summary = summary_of(&builder);

        if (i % 2 == 0) {
            assert_healthy(summary);
            continue;
        }
        assert_figure(finding_of(summary, codes[i / 2]), "percent", 5.5);
        assert_mentions(json_get_text(summary, "verdict"), "longest in fusion.1. The devices");
    }
}

TEST(reading_a_result_later_is_worth_no_more_than_the_devices_work)
{
    for (int work_ms = 2; work_ms <= 20; work_ms *= 10) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_job(&builder, "worker", 9, (struct tpu_step){work_ms, .gap_ms = 100 - work_ms}, NULL);
        for (int i = 1; i < 9; i++) {
            build_event(&builder, "PjitFunction(train)", MS(100 * i - 100 + work_ms), MS(25));
            build_event(&builder, "PjRtBuffer::Await", MS(100 * i - 75 + work_ms), MS(75));
        }

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, "host_bound", "The runtime spends that time");
        assert_in_range(json_get_number(finding_of(summary, "host_sync"), "percent"), work_ms > 5 ? 17 : 0,
                        work_ms > 5 ? 20 : 0);
    }
}

TEST(advice_fits_what_the_line_calls)
{
    static const char *const cases[][4] = {
        {"queue.get", "$queue.py:1 get", "wait", "more workers"},
        {"checkpoint_manager.save", "$checkpoint_manager.py:1 save", "wait", "Orbax saving"},
        {"checkpoint_manager.wait_until_finished", "$checkpoint_manager.py:1 wait_until_finished", "wait",
         "only before the job ends"},
        {"compilation.__call__", "$compilation.py:1 __call__", "host", "nnx.split"},
        {"_jit.__call__", "$_jit.py:1 __call__", "host", "Equinox"},
        {"encoder.encode", "$encoder.py:1 encode", "host", "Make that faster"},
    };

    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        AUTO_BUILDER struct builder builder = {0};
        const char *const *one = cases[i / 2];

        build_tpu_job(&builder, "worker", 9, (struct tpu_step){20, .gap_ms = 80}, NULL);
        for (int step = 0; step < 9; step++) {
            if (i % 2) {
                build_event(&builder, "$train.py:7 work", MS(100 * step + 1), MS(99));
                build_event(&builder, one[1], MS(100 * step + 2), MS(98));
            } else {
                build_sample(&builder, 100 * step, 100, "work", "/job/train.py:7", one[2]);
                build_text(&builder, "inside", one[0]);
            }
        }

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, "host_bound", "most of it in work (train.py:7)");
        assert_mentions(json_get_text(summary, "verdict"), one[3]);
    }
}

TEST(a_tpu_at_barrier_cores_waits_for_other_chips)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_tpu(&builder, 9, (struct tpu_step){80, .gap_ms = 20}, NULL);
    build_line(&builder, "XLA TraceMe", 0);
    for (int i = 0; i < 8; i++)
        build_event(&builder, "barrier-cores", MS(100 * i + 80), MS(20));
    build_plane(&builder, "/host:CPU");

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "collective_bound", "20% of the time waiting for other chips");
    assert_figure(json_object_get(summary, "breakdown"), "collective_ms", 20);
    assert_int_equal(row_count(summary, "findings"), 1);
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
        cmocka_unit_test(a_loss_is_a_finding_from_5_percent_on),
        cmocka_unit_test(reading_a_result_later_is_worth_no_more_than_the_devices_work),
        cmocka_unit_test(advice_fits_what_the_line_calls),
        cmocka_unit_test(a_tpu_at_barrier_cores_waits_for_other_chips),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
