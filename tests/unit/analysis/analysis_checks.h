/* What the tests of analysis/ share. */
#pragma once

#include "tests/support/hlo_builder.h"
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

static inline const json_t *finding_of(const json_t *summary, const char *code)
{
    return json_find(json_object_get(summary, "findings"), "code", code);
}

/* The costliest finding, which the verdict tells of. */
static inline void assert_leads(const json_t *summary, const char *code, const char *part)
{
    assert_mentions(json_get_text(summary, "verdict"), part);
    assert_string_equal(json_get_text(row(summary, "findings", 0), "code"), code);
}

static inline void assert_healthy(const json_t *summary)
{
    assert_string_equal(json_get_text(row(summary, "findings", 0), "message"), "");
    assert_mentions(json_get_text(summary, "verdict"), "healthy");
}

static inline void build_marker(struct builder *builder, const char *name, int step, double start_ms,
                                double ms)
{
    build_event(builder, name, MS(start_ms), MS(ms));
    build_integer(builder, "step_num", step);
}

/* On a GPU's stream or a CPU's thread. */
static inline void build_op(struct builder *builder, const char *name, unsigned program, double start_ms,
                            double ms)
{
    build_event(builder, name, MS(start_ms), MS(ms));
    build_reference(builder, "hlo_op", name);
    build_reference(builder, "hlo_module", program == 1 ? "jit_train" : "jit_other");
    build_integer(builder, "program_id", program);
}

/* Of the recorder, on a line of its own. */
static inline void build_sample(struct builder *builder, double start_ms, double ms, const char *function,
                                const char *source, const char *kind)
{
    build_event(builder, "pathprof.sample", MS(start_ms), MS(ms));
    build_text(builder, "function", function);
    build_text(builder, "source", source);
    build_text(builder, "kind", kind);
}

static inline void build_clock(struct builder *builder, double trace_ms)
{
    build_plane(builder, "Task Environment");
    build_integer(builder, "profile_start_time", 1700000000000000000);
    build_integer(builder, "profile_stop_time", 1700000000000000000 + MS(trace_ms) / 1000);
}

/* One step of a TPU: its program's ops in this order, and then a gap. */
struct tpu_step {
    double compute_ms, collective_ms, copy_ms, gap_ms;
};

/* A TPU that runs jit_train so many times. Every tenth step is the odd one, if that is given. */
static inline void build_tpu(struct builder *builder, int count, struct tpu_step usual,
                             const struct tpu_step *odd)
{
    static const char *const names[] = {"fusion.1", "all-reduce-done.2", "copy-done.3"};

    build_plane(builder, "/device:TPU:0");
    for (int line = 0; line < 2; line++) {
        int64_t now = 0;

        build_line(builder, line == 0 ? "XLA Modules" : "XLA Ops", 0);
        for (int i = 0; i < count; i++) {
            const struct tpu_step step = odd && i % 10 == 4 ? *odd : usual;
            const int64_t parts[] = {MS(step.compute_ms), MS(step.collective_ms), MS(step.copy_ms)};

            if (line == 0)
                build_event(builder, "jit_train(1)", now, parts[0] + parts[1] + parts[2]);
            for (size_t part = 0; part < COUNT(parts); now += parts[part++])
                if (line == 1 && parts[part] > 0)
                    build_event(builder, names[part], now, parts[part]);
            now += MS(step.gap_ms);
        }
    }
}

/* A host, and its main thread for the caller to fill. */
static inline void build_tpu_job(struct builder *builder, const char *host, int count, struct tpu_step usual,
                                 const struct tpu_step *odd)
{
    build_host(builder, host);
    build_tpu(builder, count, usual, odd);
    build_plane(builder, "/host:CPU");
    build_line(builder, "python", 0);
}

/* A host with one TPU, whose steps are a matmul and then a reduce of 1 ms, with no gap. */
static inline void build_tpu_host(struct builder *builder, const char *name, int steps, double step_ms)
{
    build_host(builder, name);
    build_plane(builder, "/host:CPU");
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
