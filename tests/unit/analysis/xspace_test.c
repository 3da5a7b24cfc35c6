#include "analysis/xspace/xspace.h"

#include <stdlib.h>
#include <sys/param.h>

#include "tests/unit/analysis/analysis_checks.h"

static struct error failure_of(const struct xplane_files *files)
{
    json_auto_t *digest = NULL;
    struct error error = {0};

    digest_files(files, false, &digest, &error);
    return error;
}

static struct error failure_of_bytes(const void *bytes, size_t size)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_bytes(&builder, bytes, size);
    return failure_of(builder_files(&builder));
}

static struct xspace *open_at_first_event(struct builder *builder)
{
    struct xspace *space = NULL;
    struct error error = {0};

    assert_int_equal(xspace_open(builder_files(builder), 0, &space, &error), 0);
    assert_int_equal(xspace_next_plane(space, &error), 1);
    assert_int_equal(xspace_enter_plane(space, &error), 0);
    assert_int_equal(xspace_next_line(space, &error), 1);
    assert_int_equal(xspace_next_event(space, &error), 1);
    return space;
}

TEST(reads_an_event_with_its_names_and_stats)
{
    AUTO_BUILDER struct builder builder = {0};
    struct error error = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 7);
    build_event(&builder, "caf\xC3\xA9 \xFF", -5, 11);
    build_integer(&builder, "run_id", -3);
    build_reference(&builder, "hlo_op", "fusion.1");

    AUTO_XSPACE struct xspace *space = open_at_first_event(&builder);
    const struct xevent *event = &space->event;

    assert_string_equal(space->plane.name, "/host:CPU");
    assert_string_equal(space->line.name, "python");
    assert_int_equal(space->line.timestamp_ns, 7);
    assert_string_equal(event->name->text, "caf\xC3\xA9 ?");
    assert_true(event->offset_ps == -5 && event->duration_ps == 11 && event->stat_count == 2);
    assert_true(event->stats[0].type == XSTAT_SIGNED && (int64_t)event->stats[0].bits == -3);
    assert_string_equal(xspace_referent(space, &event->stats[1])->text, "fusion.1");
    assert_int_equal(xspace_next_event(space, &error), 0);
    assert_int_equal(xspace_next_line(space, &error), 0);
    assert_int_equal(xspace_next_plane(space, &error), 0);
}

/* Events well inside the window are decoded by a quicker way than those near its end. */
TEST(both_decoders_read_numbers_of_every_length)
{
    AUTO_BUILDER struct builder builder = {0};
    struct error error = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    for (unsigned i = 0; i < 3 * 64; i++) {
        build_event(&builder, "event", i % 2 ? -(int64_t)i : (int64_t)1 << i % 60,
                    ((int64_t)1 << i % 60) - 1);
        build_integer(&builder, "number", (int64_t)(UINT64_MAX >> i % 64));
    }

    AUTO_XSPACE struct xspace *space = open_at_first_event(&builder);

    for (unsigned i = 0; i < 3 * 64; i++) {
        assert_int_equal(space->event.offset_ps, i % 2 ? -(int64_t)i : (int64_t)1 << i % 60);
        assert_int_equal(space->event.duration_ps, ((int64_t)1 << i % 60) - 1);
        assert_int_equal(space->event.stats[0].bits, UINT64_MAX >> i % 64);
        assert_int_equal(xspace_next_event(space, &error), i + 1 < 3 * 64);
    }
}

TEST(ids_may_be_sparse_negative_or_unnamed)
{
    AUTO(names_clear) struct names names = {0};
    const struct buffer none = {0};

    names_add(&names, (struct name){900, .text = "far"}, &none);
    names_add(&names, (struct name){(uint64_t)-7, .text = "negative"}, &none);
    names_add(&names, (struct name){0, .text = "zero"}, &none);
    names_seal(&names);
    assert_string_equal(names_find(&names, 900)->text, "far");
    assert_string_equal(names_find(&names, (uint64_t)-7)->text, "negative");
    assert_string_equal(names_find(&names, 0)->text, "zero");
    assert_string_equal(names_find(&names, 1)->text, "(unnamed)");
}

TEST(an_event_larger_than_the_window_keeps_its_time)
{
    AUTO_BUILDER struct builder builder = {0};
    AUTO_FREE char *huge = memory_new(WINDOW_SIZE + 2, 1);

    memset(huge, 'x', WINDOW_SIZE + 1);
    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    build_event(&builder, huge, 1, 2);
    build_integer(&builder, "small", 1);
    build_text(&builder, "huge", huge);

    AUTO_XSPACE struct xspace *space = open_at_first_event(&builder);

    assert_int_equal(space->event.name->length, NAME_SIZE - 1);
    assert_int_equal(space->event.duration_ps, 2);
    assert_int_equal(space->event.stat_count, 1);
}

TEST(a_file_of_no_bytes_is_blamed_on_the_size_limit)
{
    const struct error error = failure_of_bytes("", 0);

    assert_int_equal(error.code, ERROR_EMPTY_TRACE);
    assert_mentions(error.message, "worker.xplane.pb");
    assert_mentions(error.hint, "over 2 GB");
}

TEST(a_trace_is_empty_only_if_every_host_is)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "idle");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    build_event(&builder, "pathprof.sample", 0, MS(100));
    build_error(&builder, "no permission");
    assert_int_equal(failure_of(builder_files(&builder)).code, ERROR_EMPTY_TRACE);
    assert_mentions(failure_of(builder_files(&builder)).message, "no permission");
    assert_mentions(failure_of(builder_files(&builder)).message, "hang");
    build_tpu_host(&builder, "busy", 1, 5);
    assert_int_equal(failure_of(builder_files(&builder)).code, ERROR_NONE);
}

TEST(every_cut_through_a_plane_is_corrupt)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", 5, 5);
    builder_files(&builder);
    for (size_t size = sizeof "..../host:CPU"; size < builder.hosts[0].size; size++) {
        const struct error error = failure_of_bytes(builder.hosts[0].data, size);

        assert_int_equal(error.code, ERROR_CORRUPT_TRACE);
        assert_mentions(error.message, "worker.xplane.pb: cut short");
    }
}

/* clang-format off */
#define BYTES(literal) {literal, sizeof(literal) - 1}
/* clang-format on */

TEST(foreign_files_are_corrupt)
{
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        BYTES("{\"traceEvents\": []}"),
        BYTES("<html>Access denied</html>"),
        BYTES("\x1F\x8B\x08\0\0\0\0\0"),
        BYTES("\0\0\0\0\0\0\0\0"),
        BYTES("\x08\x96\x01"),                      /* valid protobuf from here on: 1 is a number */
        BYTES("\x2A\x02hi"),                        /* only an unknown field */
        BYTES("\x0A\x02\x08\x01"),                  /* a plane with no name */
        BYTES("\x0A\x04\x0A\x02hi"),                /* a plane whose id is text */
        BYTES("\x0A\x06\x12\x02hi\x38\x01"),        /* a plane with an unknown field */
        BYTES("\x0A\x08\x12\x02hi\x1A\x02\x20\x01") /* a line whose event is a number */
    };

    for (size_t i = 0; i < COUNT(files); i++)
        assert_int_equal(failure_of_bytes(files[i].bytes, files[i].size).code, ERROR_CORRUPT_TRACE);
}

TEST(fields_of_newer_writers_are_skipped)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_host(&builder, "worker", 1, 5);
    put_bytes_field(&builder.event, 40, "new", 3);
    put_number_field(&builder.line, 41, 1);
    put_number_field(&builder.plane, 42, 1);
    put_number_field(&builder.hosts[0], 43, 1);

    json_auto_t *summary = summary_of(&builder);

    assert_figure(summary, "events", 3);
}

TEST(mangled_files_give_a_summary_or_a_clear_error)
{
    AUTO_BUILDER struct builder builder = {0};
    uint64_t seed = 1;
    size_t corrupt = 0;

    build_tpu_host(&builder, "worker", 4, 5);
    build_reference(&builder, "hlo_op", "reduce");
    builder_files(&builder);
    for (int round = 0; round < 1500; round++) {
        char *byte = &builder.hosts[0].data[random_below(&seed, builder.hosts[0].size)], was = *byte;

        *byte = (char)random_below(&seed, 256);

        const enum error_code code = failure_of(&builder.files).code;

        assert_true(code == ERROR_NONE || code == ERROR_CORRUPT_TRACE || code == ERROR_EMPTY_TRACE);
        corrupt += code == ERROR_CORRUPT_TRACE;
        *byte = was;
    }
    assert_true(corrupt > 300);
}

/* A file that is one long host name, all zeros, and then a real file. It counts its reads, and can fail one.
 */
static struct sparse {
    struct input input;
    struct buffer head;
    const struct buffer *tail;
    size_t reads, failing_read;
} sparse;

static int sparse_read(struct input *input, uint64_t offset, void *out, size_t size, struct error *error)
{
    const uint64_t tail_at = input->size - sparse.tail->size, from = MAX(offset, tail_at);

    assert_true(offset + size <= input->size);
    if (++sparse.reads == sparse.failing_read)
        return FAIL(error, ERROR_STORAGE, "the bucket went away");
    memset(out, 0, size);
    if (offset < sparse.head.size)
        memcpy(out, sparse.head.data + offset, MIN(size, sparse.head.size - offset));
    if (from < offset + size)
        memcpy((char *)out + (from - offset), sparse.tail->data + (from - tail_at), offset + size - from);
    return 0;
}

static void sparse_free(struct input *input)
{
    (void)input;
    buffer_clear(&sparse.head);
}

static int sparse_open(void *hole_size, size_t index, struct input **out, struct error *error)
{
    const uint64_t hole = *(uint64_t *)hole_size;

    (void)index, (void)error;
    put_varint(&sparse.head, 4 << 3 | 2);
    put_varint(&sparse.head, hole);
    sparse.input = (struct input){sparse.head.size + hole + sparse.tail->size, sparse_read, sparse_free};
    *out = &sparse.input;
    return 0;
}

static struct xplane_files behind_a_hole(struct builder *builder, uint64_t *hole_size)
{
    const char *const *names = builder_files(builder)->names;

    sparse = (struct sparse){.tail = &builder->hosts[0]};
    return (struct xplane_files){1, names, sparse_open, hole_size};
}

TEST(a_file_over_4_gb_is_read_and_its_size_is_a_finding)
{
    AUTO_BUILDER struct builder builder = {0};
    uint64_t hole = 5000000000;

    build_tpu_host(&builder, "worker", 3, 5);

    const struct xplane_files files = behind_a_hole(&builder, &hole);
    json_auto_t *digest = digest_of(&files, false), *summary = digest_summary(digest);

    assert_figure(summary, "events", 9);
    assert_string_equal(json_get_text(row(summary, "findings", 0), "code"), "near_size_limit");
    assert_mentions(json_get_text(row(summary, "findings", 0), "message"), "worker is 5.00 GB");

    hole = 1400000000;

    json_auto_t *smaller = digest_of(&files, false), *quiet = digest_summary(smaller);

    assert_int_equal(row_count(quiet, "findings"), 0);
}

TEST(reads_are_few_and_a_failed_one_is_not_taken_for_damage)
{
    AUTO_BUILDER struct builder builder = {0};
    uint64_t hole = 0;

    build_tpu_host(&builder, "worker", 170000, 5);

    const struct xplane_files files = behind_a_hole(&builder, &hole);

    assert_true(builder.hosts[0].size > 2 * WINDOW_SIZE);
    assert_int_equal(failure_of(&files).code, ERROR_NONE);
    assert_in_range(sparse.reads, 3, 7);
    for (size_t read = sparse.reads; read > 0; read--) {
        sparse.reads = 0;
        sparse.failing_read = read;
        assert_int_equal(failure_of(&files).code, ERROR_STORAGE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_an_event_with_its_names_and_stats),
        cmocka_unit_test(both_decoders_read_numbers_of_every_length),
        cmocka_unit_test(ids_may_be_sparse_negative_or_unnamed),
        cmocka_unit_test(an_event_larger_than_the_window_keeps_its_time),
        cmocka_unit_test(a_file_of_no_bytes_is_blamed_on_the_size_limit),
        cmocka_unit_test(a_trace_is_empty_only_if_every_host_is),
        cmocka_unit_test(every_cut_through_a_plane_is_corrupt),
        cmocka_unit_test(foreign_files_are_corrupt),
        cmocka_unit_test(fields_of_newer_writers_are_skipped),
        cmocka_unit_test(mangled_files_give_a_summary_or_a_clear_error),
        cmocka_unit_test(a_file_over_4_gb_is_read_and_its_size_is_a_finding),
        cmocka_unit_test(reads_are_few_and_a_failed_one_is_not_taken_for_damage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
