#include "tests/support/gunzip_export.h"
#include "tests/unit/analysis/analysis_checks.h"

#define START_NS 1700000000000000000

static json_t *events_of(struct builder *builder, size_t read_size)
{
    struct error error = {0};
    json_auto_t *export = gunzip_export(builder_files(builder), read_size, &error);

    assert_string_equal(error.message, "");
    return json_get_ref(export, "traceEvents");
}

/* The name of an event's process or thread. */
static const char *owner_of(const json_t *events, const char *name, const char *kind, const char *id)
{
    const json_t *event = json_find(events, "name", name), *other;
    size_t index;

    json_array_foreach(events, index, other) {
        if (text_equal(json_get_text(other, "name"), kind) &&
            json_get_integer(other, id) == json_get_integer(event, id))
            return json_get_text(json_object_get(other, "args"), "name");
    }
    return "";
}

static void start_thread(struct builder *builder, const char *host, int64_t timestamp_ns)
{
    build_host(builder, host);
    build_plane(builder, "/host:CPU");
    build_line(builder, "python", timestamp_ns);
}

static void state_start(struct builder *builder, int64_t start_ns)
{
    build_plane(builder, "Task Environment");
    build_integer(builder, "profile_start_time", start_ns);
}

TEST(hosts_share_one_clock)
{
    AUTO_BUILDER struct builder builder = {0};

    start_thread(&builder, "late", 1000);
    put_bytes_field(&builder.line, 11, "main", 4);
    build_event(&builder, "second", US(2.5), US(0.125));
    state_start(&builder, START_NS + 7000000);
    start_thread(&builder, "early", 0);
    build_event(&builder, "first", US(1), US(1));
    state_start(&builder, START_NS);
    start_thread(&builder, "old", START_NS + 9000000);
    build_event(&builder, "third", US(1), US(1));

    json_auto_t *events = events_of(&builder, 4096);

    assert_figure(json_find(events, "name", "first"), "ts", 1);
    assert_figure(json_find(events, "name", "second"), "ts", 7003.5);
    assert_figure(json_find(events, "name", "second"), "dur", 0.125);
    assert_figure(json_find(events, "name", "third"), "ts", 9001);
    assert_string_equal(owner_of(events, "first", "process_name", "pid"), "early /host:CPU");
    assert_string_equal(owner_of(events, "second", "process_name", "pid"), "late /host:CPU");
    assert_string_equal(owner_of(events, "first", "thread_name", "tid"), "python");
    assert_string_equal(owner_of(events, "second", "thread_name", "tid"), "main");
}

TEST(names_and_stats_stay_what_they_are)
{
    AUTO_BUILDER struct builder builder = {0};
    json_auto_t *expected =
        json_pack("{ss ss sI ss sf ss}", "te\"xt", "a\\b\n?\xC3\xA9", "op", "dot", "small", (json_int_t)-5,
                  "large", "-9223372036854775808", "share", 0.1, "odd", "inf");

    start_thread(&builder, "worker", 0);
    build_event(&builder, "\"},\x1B\xFF", 0, 0);
    build_text(&builder, "te\"xt", "a\\b\n\xC3\xC3\xA9");
    build_reference(&builder, "op", "dot");
    build_integer(&builder, "small", -5);
    build_integer(&builder, "large", INT64_MIN);
    build_double(&builder, "share", 0.1);
    build_double(&builder, "odd", INFINITY);
    build_integer(&builder, "_pt", 7);

    json_auto_t *events = events_of(&builder, 4096);

    assert_true(json_equal(json_object_get(json_find(events, "name", "\"},\x1B?"), "args"), expected));
}

TEST(a_tpu_op_has_its_short_name_and_its_description)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", 0, 0);
    build_description(&builder, "%dot = f32[8] dot()", "dot", "convolution");
    build_event(&builder, "%dot = f32[8] dot()", 0, 1);

    json_auto_t *events = events_of(&builder, 4096);
    const json_t *args = json_object_get(json_find(events, "name", "dot"), "args");

    assert_string_equal(json_get_text(args, "long_name"), "%dot = f32[8] dot()");
    assert_string_equal(json_get_text(args, "hlo_category"), "convolution");
}

static int64_t thread_of(const json_t *events, const char *name)
{
    return json_get_integer(json_find(events, "name", name), "tid");
}

TEST(an_event_that_overlaps_without_nesting_gets_another_thread)
{
    AUTO_BUILDER struct builder builder = {0};

    start_thread(&builder, "worker", 0);
    build_event(&builder, "outer", 0, US(10));
    build_event(&builder, "inner", US(1), US(9));
    build_event(&builder, "across", US(5), US(10));
    build_event(&builder, "after", US(10), US(1));

    json_auto_t *events = events_of(&builder, 4096);

    assert_int_equal(thread_of(events, "inner"), thread_of(events, "outer"));
    assert_int_equal(thread_of(events, "after"), thread_of(events, "outer"));
    assert_int_not_equal(thread_of(events, "across"), thread_of(events, "outer"));
    assert_string_equal(owner_of(events, "across", "thread_name", "tid"), "python");
}

enum {
    MANY_STEPS = 16000, /* their text is several pieces long */
};

TEST(no_event_is_lost_at_any_read_size)
{
    static const size_t sizes[] = {1, 1000, 1 << 20};
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", MANY_STEPS, 5);
    for (int i = 0; i < 1000; i++)
        build_event(&builder, "overlapping", MS(5 * MANY_STEPS + i), MS(5000));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        json_auto_t *events = events_of(&builder, sizes[i]);
        const json_t *event;
        size_t index, count = 0;

        json_array_foreach(events, index, event)
            count += text_equal(json_get_text(event, "ph"), "X");
        assert_int_equal(count, 3 * MANY_STEPS + 1000);
    }
}

TEST(a_file_that_is_cut_short_fails_before_any_output)
{
    AUTO_BUILDER struct builder builder = {0};
    struct perfetto *perfetto = NULL;
    struct error error = {0};

    build_tpu_host(&builder, "whole", 2, 5);
    build_tpu_host(&builder, "cut", 2, 5);
    builder_files(&builder);
    builder.hosts[1].size--;
    assert_int_equal(perfetto_new(&builder.files, &perfetto, &error), -1);
    assert_int_equal(error.code, ERROR_CORRUPT_TRACE);
    assert_mentions(error.message, "cut.xplane.pb");
}

TEST(damage_further_in_never_ends_as_a_whole_export)
{
    AUTO_BUILDER struct builder builder = {0};
    struct perfetto *perfetto = NULL;
    char out[4096];

    build_tpu_host(&builder, "worker", 2, 5);
    buffer_add(&builder.event, "\0", 1);
    assert_int_equal(perfetto_new(builder_files(&builder), &perfetto, &(struct error){0}), 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        struct error error = {0};

        assert_int_equal(perfetto_read(perfetto, out, sizeof out, &error), -1);
        assert_mentions(error.message, "worker.xplane.pb: damaged");
    }
    perfetto_free(perfetto);
}

TEST(damage_in_a_later_piece_fails_too)
{
    static const size_t sizes[] = {1000, 1 << 20};
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", MANY_STEPS, 5);
    buffer_add(&builder.event, "\0", 1);

    const struct xplane_files *files = builder_files(&builder);

    for (size_t i = 0; i < COUNT(sizes); i++) {
        AUTO_FREE char *out = memory_new(sizes[i], 1);
        struct perfetto *perfetto = NULL;
        struct error error = {0};
        ssize_t size, reads = 0;

        assert_int_equal(perfetto_new(files, &perfetto, &error), 0);
        for (; (size = perfetto_read(perfetto, out, sizes[i], &error)) > 0; reads++)
            assert_int_equal(size, sizes[i]); /* a short read would be the end of a whole export */
        assert_int_equal(size, -1);
        assert_true(reads > 0 || sizes[i] > 1000);
        assert_mentions(error.message, "worker.xplane.pb: damaged");
        perfetto_free(perfetto);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_share_one_clock),
        cmocka_unit_test(names_and_stats_stay_what_they_are),
        cmocka_unit_test(a_tpu_op_has_its_short_name_and_its_description),
        cmocka_unit_test(an_event_that_overlaps_without_nesting_gets_another_thread),
        cmocka_unit_test(no_event_is_lost_at_any_read_size),
        cmocka_unit_test(a_file_that_is_cut_short_fails_before_any_output),
        cmocka_unit_test(damage_further_in_never_ends_as_a_whole_export),
        cmocka_unit_test(damage_in_a_later_piece_fails_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
