/* What the tests of analysis/ share. */
#pragma once

#include "tests/support/xspace_builder.h"
#include "tests/unit/checks.h"

static inline json_t *row(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

static inline size_t row_count(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

/* As it comes back from the database. */
static inline json_t *digest_of(const struct xplane_files *files, bool expect_devices)
{
    json_auto_t *digest = NULL;
    struct error error = {0};

    if (digest_files(files, expect_devices, &digest, &error) < 0)
        fail_msg("%s", error.message);

    AUTO_FREE char *text = json_print(digest);

    return json_loads(text, 0, NULL);
}

static inline json_t *summary_of(struct builder *builder)
{
    json_auto_t *digest = digest_of(builder_files(builder), false);

    return digest_summary(digest);
}

/* A host with one TPU, whose steps are a matmul and then a reduce of 1 ms, with no gap. */
static inline void build_tpu_host(struct builder *builder, const char *name, int steps, double step_ms)
{
    build_host(builder, name);
    build_plane(builder, "/device:TPU:0");
    build_line(builder, "Steps", 0);
    for (int i = 0; i < steps; i++)
        build_event(builder, "step", i * MS(step_ms), MS(step_ms));
    build_line(builder, "XLA Ops", 0);
    for (int i = 0; i < steps; i++) {
        build_event(builder, "matmul", i * MS(step_ms), MS(step_ms - 1));
        build_event(builder, "reduce", (i + 1) * MS(step_ms) - MS(1), MS(1));
    }
}
