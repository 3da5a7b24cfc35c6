/* Any bytes give a summary or a clear error, and whatever has a summary exports as valid JSON. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/gunzip_export.h"
#include "tests/support/xspace_builder.h"

/* Chance alone seldom nests five messages, so the input is also tried as part of a sound file. */
static void plant(struct builder *builder, const uint8_t *data, size_t size)
{
    static const char *const planes[] = {"/host:CPU", "/device:TPU:0", "/device:GPU:0", "Task Environment"};
    static const char *const lines[] = {"XLA Ops", "XLA Modules", "Steps", "Stream #1"};
    struct buffer *const places[] = {&builder->event, &builder->line, &builder->plane, &builder->metadata};

    build_plane(builder, planes[data[0] & 3]);
    build_integer(builder, "profile_start_time", 1);
    build_description(builder, "%dot = dot()", "dot", "convolution");
    build_line(builder, lines[data[0] >> 2 & 3], 0);
    build_event(builder, "%dot = dot()", 0, 1);
    build_reference(builder, "hlo_op", "dot");
    build_integer(builder, "program_id", 1);
    build_integer(builder, data[0] & 64 ? "run_id" : "step_num", 0);
    if (data[0] & 128) {
        build_event(builder, "PjitFunction(f)", 2, 1);
        build_event(builder, "$a.py:1 f", 4, 1);
        build_event(builder, "Buffer::Await", 6, 1);
        build_event(builder, "backend_compile", 8, 1);
    }
    buffer_add(places[data[0] >> 4 & 3], data + 1, size - 1);
}

static void check(const struct xplane_files *files)
{
    struct error error = {0};
    json_auto_t *digest = NULL, *export = gunzip_export(files, 4096, &error);

    if (digest_files(files, false, &digest, &error) < 0) {
        REQUIRE(error.code == ERROR_CORRUPT_TRACE || error.code == ERROR_EMPTY_TRACE);
        return;
    }

    json_auto_t *summary = digest_summary(digest), *comparison = digest_compare(digest, digest);

    REQUIRE(export && comparison && json_get_integer(summary, "events") > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUILDER struct builder whole = {0}, planted = {0};

    build_host(&whole, "whole");
    build_bytes(&whole, data, size);
    check(builder_files(&whole));
    if (size > 0) {
        build_host(&planted, "planted");
        plant(&planted, data, size);
        check(builder_files(&planted));
    }
    return 0;
}
