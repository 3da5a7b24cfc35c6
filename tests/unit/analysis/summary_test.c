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

TEST(tpu_ops_show_their_display_name_and_add_up_over_devices)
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

    assert_int_equal(row_count(summary, "top_ops"), 2);
    assert_op(summary, 0, "dot", 4, 4, 2);
    assert_op(summary, 1, "dot", 2, 2, 2);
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

TEST(long_names_that_differ_only_at_the_end_are_two_ops)
{
    AUTO_BUILDER struct builder builder = {0};
    AUTO_FREE char *first = text_format("%02000d<float>", 0), *second = text_format("%02000d<half>", 0);

    build_host(&builder, "worker");
    build_plane(&builder, "/device:GPU:0");
    build_line(&builder, "Stream #1", 0);
    build_event(&builder, first, 0, MS(2));
    build_event(&builder, second, MS(2), MS(1));

    json_auto_t *summary = summary_of(&builder);

    assert_true(text_ends(json_get_text(row(summary, "top_ops", 0), "name"), "0<float>"));
    assert_true(text_ends(json_get_text(row(summary, "top_ops", 1), "name"), "0<half>"));
}

TEST(ops_of_two_programs_are_two_rows_and_a_command_buffer_goes_by_its_kernels)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/device:GPU:0");
    build_line(&builder, "Stream #1", 0);
    build_op(&builder, "fusion.14", 1, 0, 9);
    build_op(&builder, "fusion.14", 2, 9, 8);
    for (int i = 0; i < 2; i++) {
        build_event(&builder, i ? "ncclDevKernel_AllReduce" : "big_gemm", MS(20 + 5 * i), MS(5 - i));
        build_text(&builder, "hlo_op", "command_buffer_1");
    }

    json_auto_t *summary = summary_of(&builder);

    assert_string_equal(json_get_text(row(summary, "top_ops", 1), "program"), "jit_other");
    assert_op(summary, 2, "big_gemm", 5, 5, 1);
    assert_string_equal(json_get_text(row(summary, "top_ops", 2), "category"), "matmul");
    assert_figure(row(summary, "devices", 0), "collective_ms", 4);
}

TEST(compute_hides_collectives_which_hide_copies_and_a_loop_hides_nothing)
{
    AUTO_BUILDER struct builder builder = {0};

    start_tpu_line(&builder, "XLA Ops");
    build_event(&builder, "while.1", 0, MS(20));
    build_event(&builder, "fusion.2", 0, MS(6));
    build_event(&builder, "all-gather-done.3", MS(4), MS(7));
    build_event(&builder, "copy-done", MS(10), MS(9));
    build_event(&builder, "fusion.2", MS(29), MS(1));
    build_plane(&builder, "/device:TPU:0 SparseCore 0");
    build_line(&builder, "Sparse Core Ops", 0);
    build_event(&builder, "gather.sc", 0, MS(100));

    json_auto_t *summary = summary_of(&builder);

    assert_json(json_object_get(summary, "breakdown"),
                "{'per': 'trace', 'total_ms': 30.0, 'compute_ms': 8.0, "
                "'collective_ms': 5.0, 'copy_ms': 8.0, 'idle_ms': 9.0}");
    assert_op(summary, 0, "gather.sc", 100, 100, 1);
    assert_figure(summary, "device_count", 2);
}

TEST(a_cpus_copy_lasts_until_its_thread_pool_is_done)
{
    for (int end_first = 0; end_first < 2; end_first++) {
        AUTO_BUILDER struct builder builder = {0};

        build_host(&builder, "worker");
        build_plane(&builder, "/host:CPU");
        for (int line = 0; line < 2; line++) {
            build_line(&builder, "thread", 0);
            if (line == end_first)
                build_op(&builder, "copy.1", 1, 0, 30);
            else
                build_event(&builder, "end: copy.1", MS(90), US(1));
            build_integer(&builder, line == end_first ? "_p" : "_c", 7);
        }

        json_auto_t *summary = summary_of(&builder);

        assert_op(summary, 0, "copy.1", 90, 90, 1);
        assert_figure(row(summary, "devices", 0), "copy_ms", 90);
    }
}

TEST(a_cpus_product_lasts_until_the_ops_that_wait_for_it_begin)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "thread", 0);
    build_op(&builder, "dot.1", 1, 0, 1);
    build_integer(&builder, "_p", 7);
    build_event(&builder, "ThunkExecutor::Execute", MS(60), MS(40));
    build_op(&builder, "add.1", 1, 60, 40);
    build_integer(&builder, "_p", 8);
    build_event(&builder, "end: add.1", MS(100) - US(2), US(1));
    build_integer(&builder, "_c", 8);
    build_event(&builder, "end: dot.1", MS(100) + US(2), US(1));
    build_integer(&builder, "_c", 7);

    json_auto_t *summary = summary_of(&builder);

    assert_op(summary, 0, "dot.1", 60, 60, 1);
    assert_op(summary, 1, "add.1", 40, 40, 1);
    assert_figure(row(summary, "devices", 0), "busy_percent", 100);
}

TEST(cpu_devices_are_told_apart)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "thread", 0);
    for (int i = 0; i < 8; i++) {
        build_op(&builder, "dot.1", 1, 10 * i, 4 - i % 4);
        build_integer(&builder, "device_ordinal", 2051 - i % 4);
    }

    json_auto_t *summary = summary_of(&builder);

    assert_string_equal(json_get_text(row(summary, "devices", 3), "name"), "/host:CPU:3");
    assert_figure(row(summary, "devices", 3), "compute_ms", 8);
}

TEST(utilization_and_memory_come_from_the_files_own_figures)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/device:TPU:0");
    build_double(&builder, "peak_teraflops_per_second", 100);
    build_double(&builder, "peak_hbm_bw_gigabytes_per_second", 1000);
    build_line(&builder, "XLA Ops", 0);
    for (int i = 0; i < 2; i++) {
        build_event(&builder, i ? "fusion" : "while", 0, MS(1000));
        build_integer(&builder, "flops", 40000000000000);
        build_integer(&builder, "bytes_accessed", 250000000000);
    }
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "main", 0);
    for (int i = 0; i < 2; i++) {
        build_event(&builder, "MemoryAllocation", 0, 0);
        build_text(&builder, "allocator_name", i ? "xla_gpu_host_bfc" : "GPU_0_bfc");
        build_integer(&builder, "peak_bytes_in_use", i ? 900 : 70);
        build_integer(&builder, "bytes_allocated", 60);
        build_integer(&builder, "bytes_available", 40);
    }

    json_auto_t *summary = summary_of(&builder);

    assert_json(json_object_get(summary, "utilization"),
                "{'flops_percent': 40.0, 'bandwidth_percent': 25.0}");
    assert_json(json_object_get(summary, "memory"), "{'peak_bytes': 70, 'limit_bytes': 100}");
}

TEST(hosts_give_one_digest_in_any_order)
{
    json_auto_t *first = NULL;

    for (int shift = 0; shift < 6; shift++) {
        AUTO_BUILDER struct builder builder = {0};

        for (int i = 0; i < 6; i++) {
            const int host = (i * (shift % 2 ? 5 : 1) + shift) % 6;
            AUTO_FREE char *name = text_format("w%d", 4 * host);

            build_tpu_job(&builder, name, host ? 7 + host : 0,
                          (struct tpu_step){1.0 / 3 + host % 2, 0.1 * host, 0.7, 1}, NULL);
            build_event(&builder, "backend_compile", 0, MS(1.0 / 7));
        }

        json_auto_t *digest = digest_of(builder_files(&builder), false);

        first = first ? first : json_incref(digest);
        assert_true(json_equal(first, digest));
        assert_string_equal(json_get_text(row(json_object_get(digest, "summary"), "hosts", 3), "name"),
                            "w12");
    }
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

    assert_figure(digest, "version", 2);
    assert_true(strlen(text) < 220000);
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
        cmocka_unit_test(tpu_ops_show_their_display_name_and_add_up_over_devices),
        cmocka_unit_test(gpu_streams_unite_and_launches_are_not_ops),
        cmocka_unit_test(a_cpu_job_has_ops_and_a_device),
        cmocka_unit_test(long_names_that_differ_only_at_the_end_are_two_ops),
        cmocka_unit_test(ops_of_two_programs_are_two_rows_and_a_command_buffer_goes_by_its_kernels),
        cmocka_unit_test(compute_hides_collectives_which_hide_copies_and_a_loop_hides_nothing),
        cmocka_unit_test(a_cpus_copy_lasts_until_its_thread_pool_is_done),
        cmocka_unit_test(a_cpus_product_lasts_until_the_ops_that_wait_for_it_begin),
        cmocka_unit_test(cpu_devices_are_told_apart),
        cmocka_unit_test(utilization_and_memory_come_from_the_files_own_figures),
        cmocka_unit_test(hosts_give_one_digest_in_any_order),
        cmocka_unit_test(the_digest_of_a_huge_job_is_bounded_and_keeps_the_worst),
        cmocka_unit_test(ops_beyond_the_limit_on_names_still_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
