/* The findings about a trace itself. Each test starts from one that draws none, and changes one thing.
 * near_size_limit needs a huge file, and is tested in xspace_test.c. */
#include "tests/unit/analysis/analysis_checks.h"

enum standing {
    ADVICE,
    WARNING, /* also on the trace */
};

static void assert_quiet(struct builder *builder, bool expect_devices)
{
    json_auto_t *digest = digest_of(builder_files(builder), expect_devices),
                *summary = digest_summary(digest);

    assert_string_equal(json_get_text(row(summary, "findings", 0), "message"), "");
}

static void assert_finding(struct builder *builder, bool expect_devices, const char *code,
                           enum standing standing, const char *part)
{
    json_auto_t *digest = digest_of(builder_files(builder), expect_devices),
                *summary = digest_summary(digest);
    json_auto_t *warnings = json_array();

    digest_add_warnings(digest, warnings);
    assert_int_equal(row_count(summary, "findings"), 1);
    assert_string_equal(json_get_text(row(summary, "findings", 0), "code"), code);
    assert_mentions(json_get_text(row(summary, "findings", 0), "message"), part);
    assert_int_equal(json_find(warnings, "code", code) != NULL, standing == WARNING);
}

static void build_cpu_host(struct builder *builder)
{
    build_host(builder, "worker");
    build_plane(builder, "/host:CPU");
    build_line(builder, "python", 0);
    build_event(builder, "train", 0, MS(4.1));
    build_integer(builder, "step_num", 0);
    build_event(builder, "dot", 0, MS(4));
    build_reference(builder, "hlo_op", "dot");
}

TEST(no_device_data_when_devices_are_expected)
{
    AUTO_BUILDER struct builder builder = {0};

    build_cpu_host(&builder);
    assert_quiet(&builder, false);
    assert_finding(&builder, true, "no_device_data", WARNING, "device_tracer_level");
    builder_clear(&builder);
    build_tpu_host(&builder, "tpu", 3, 5);
    assert_quiet(&builder, true);
}

TEST(no_device_data_when_the_trace_betrays_an_accelerator)
{
    AUTO_BUILDER struct builder plane = {0}, launch = {0};

    build_cpu_host(&plane);
    build_marker(&plane, "train", 1, 5, 5);
    build_plane(&plane, "/device:TPU:0");
    assert_finding(&plane, false, "no_device_data", WARNING, "over a second");
    build_cpu_host(&launch);
    build_marker(&launch, "train", 1, 5, 5);
    build_event(&launch, "tpu::System::Execute", MS(6), MS(1));
    assert_finding(&launch, false, "no_device_data", WARNING, "over a second");
}

TEST(no_full_step)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    build_event(&builder, "load", 0, MS(5));
    assert_finding(&builder, false, "no_full_step", ADVICE, "StepTraceAnnotation");
    builder_clear(&builder);
    build_tpu_host(&builder, "partial", 0, 5);
    build_event(&builder, "matmul", 0, MS(5));
    assert_finding(&builder, false, "no_full_step", WARNING, "three times the step time");
    build_tpu_host(&builder, "whole", 1, 5);
    assert_quiet(&builder, false);
}

TEST(events_dropped_by_each_of_its_signs)
{
    for (int sign = 0; sign < 4; sign++) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_host(&builder, "worker", 3, 5);
        build_integer(&builder, "dropped_traces", 0);
        assert_quiet(&builder, false);
        build_plane(&builder, "/device:TPU:1");
        if (sign > 0)
            build_line(&builder, "XLA TraceMe", 0);
        if (sign > 0)
            build_event(&builder, sign == 1 ? "Trace Buffers Dropped" : "other", 0, 0);
        if (sign == 0 || sign == 2)
            build_integer(&builder, "dropped_traces", 12);
        if (sign == 3)
            build_warning(&builder, "buffer full");
        assert_finding(&builder, false, "events_dropped", WARNING, sign == 3 ? "(buffer full)" : "on worker");
    }
}

TEST(profiler_error)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", 3, 5);
    build_error(&builder, "CUPTI failed");
    assert_finding(&builder, false, "profiler_error", WARNING, "CUPTI failed");
}

TEST(names_dropped_but_not_those_that_we_look_for)
{
    AUTO_BUILDER struct builder builder = {0};

    build_cpu_host(&builder);
    for (int i = 0; i < 40000; i++) {
        AUTO_FREE char *text = text_format("%0500d", i);

        build_event(&builder, "log", 0, 0);
        build_reference(&builder, "text", text);
    }
    assert_finding(&builder, false, "names_dropped", WARNING, "/host:CPU on worker");
}

TEST(compiled_in_window)
{
    AUTO_BUILDER struct builder builder = {0};

    build_cpu_host(&builder);
    build_event(&builder, "backend_compile_cache_lookup", MS(5), MS(9));
    assert_quiet(&builder, false);
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    build_event(&builder, "backend_compile", 0, MS(30));
    build_event(&builder, "backend_compile_and_load", MS(30), MS(1.5));
    assert_finding(&builder, false, "compiled_in_window", ADVICE, "2 times during the trace");

    json_auto_t *summary = summary_of(&builder);

    assert_figure(json_object_get(summary, "compilations"), "count", 2);
    assert_figure(json_object_get(summary, "compilations"), "total_ms", 31.5);
}

TEST(device_mostly_idle)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "half", 1, 5);
    build_event(&builder, "matmul", MS(15), MS(5));
    assert_quiet(&builder, false);
    build_tpu_host(&builder, "starved", 1, 5);
    build_event(&builder, "matmul", MS(35), MS(5));
    assert_finding(&builder, false, "device_mostly_idle", ADVICE, "/device:TPU:0 on starved was busy 25.0%");
}

TEST(hosts_without_data_but_not_a_pathways_client)
{
    AUTO_BUILDER struct builder builder = {0}, pathways = {0};

    build_tpu_host(&builder, "w0", 3, 5);
    build_cpu_host(&builder);
    build_host(&builder, "w1");
    build_plane(&builder, "/host:CPU");
    assert_finding(&builder, false, "hosts_without_data", WARNING,
                   "2 of 3 hosts recorded no op on a device: w1, worker.");
    build_tpu_host(&pathways, "server-a", 3, 5);
    build_cpu_host(&pathways);
    assert_quiet(&pathways, true);
}

TEST(maybe_truncated)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_tpu(&builder, 5, (struct tpu_step){10}, NULL);
    assert_finding(&builder, false, "maybe_truncated", WARNING, "file of worker");
    build_plane(&builder, "/host:CPU");
    assert_quiet(&builder, false);
}

TEST(slow_host)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "a", 5, 10);
    build_tpu_host(&builder, "b", 5, 12);
    assert_quiet(&builder, false);
    build_tpu_host(&builder, "straggler", 5, 22);
    assert_finding(&builder, false, "slow_host", ADVICE, "straggler takes 22.0 ms a step, 2.0 times");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_device_data_when_devices_are_expected),
        cmocka_unit_test(no_device_data_when_the_trace_betrays_an_accelerator),
        cmocka_unit_test(no_full_step),
        cmocka_unit_test(events_dropped_by_each_of_its_signs),
        cmocka_unit_test(profiler_error),
        cmocka_unit_test(names_dropped_but_not_those_that_we_look_for),
        cmocka_unit_test(compiled_in_window),
        cmocka_unit_test(device_mostly_idle),
        cmocka_unit_test(hosts_without_data_but_not_a_pathways_client),
        cmocka_unit_test(maybe_truncated),
        cmocka_unit_test(slow_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
