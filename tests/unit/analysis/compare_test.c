#include "tests/unit/analysis/analysis_checks.h"

static json_t *compare(struct builder *trace, struct builder *base)
{
    json_auto_t *digest = digest_of(builder_files(trace), false);
    json_auto_t *base_digest = digest_of(builder_files(base), false);

    return digest_compare(digest, base_digest);
}

static void assert_change(const json_t *comparison, size_t rank, const char *name, double base_ms, double ms)
{
    const json_t *op = row(comparison, "ops", rank);

    assert_string_equal(json_get_text(op, "name"), name);
    assert_figure(op, "base_ms", base_ms);
    assert_figure(op, "ms", ms);
    assert_figure(op, "change_ms", ms - base_ms);
}

TEST(changes_are_per_step_whatever_the_length_and_the_hosts)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 100, 4);
    build_tpu_host(&trace, "a", 3, 5);
    build_tpu_host(&trace, "b", 4, 5);

    json_auto_t *slower = compare(&trace, &base), *faster = compare(&base, &trace);

    assert_string_equal(json_get_text(slower, "per"), "step");
    assert_figure(json_object_get(slower, "step"), "change_ms", 1);
    assert_figure(json_object_get(slower, "step"), "change_percent", 25);
    assert_change(slower, 0, "matmul", 3, 4);
    assert_change(slower, 1, "reduce", 1, 1);
    assert_int_equal(row_count(slower, "warnings"), 0);
    assert_change(faster, 0, "matmul", 4, 3);
}

/* A GPU job whose step of 10 ms runs these two ops. The ends of the trace cut a step each. */
struct model {
    const char *mlp, *norm;
    unsigned mlp_line, steps;
    double extra_ms; /* in a third op, on the mlp's next line */
    double norm_ms;  /* if it is not 3 */
    bool is_uneven;  /* its machine runs steps at full speed, then at a half, then at a quarter */
};

static void build_model(struct builder *builder, struct model model)
{
    const double norm_ms = model.norm_ms > 0 ? model.norm_ms : 3;
    const char *const ops[] = {model.mlp, "dot.99", model.norm};
    struct hlo_builder hlo = {0};
    double now = 0;

    build_host(builder, "worker");
    build_plane(builder, "/device:GPU:0");
    build_line(builder, "Stream #1", 0);
    for (unsigned i = 0; i <= model.steps; i++) {
        const double lengths[] = {7, model.extra_ms, norm_ms},
                     slowness = model.is_uneven ? 1 << (i % 30 / 10) : 1;

        for (unsigned op = 0; op < (i < model.steps ? COUNT(ops) : 1); op++) {
            if (lengths[op] > 0)
                build_op(builder, ops[op], 1, now, lengths[op] * slowness);
            now += lengths[op] * slowness;
        }
    }
    build_plane(builder, "/host:metadata");
    for (unsigned i = 0; i < COUNT(ops); i++) {
        const char *path = i < 2 ? "jit(train)/layer_1/mlp/dot" : "jit(train)/norm/dot";
        const unsigned frame = build_frame(&hlo, 0, "/job/model.py", "f", model.mlp_line + i);

        build_instruction(&hlo, (struct instruction){ops[i], "dot", path, .width = 8 + i, .frame = frame});
    }
    build_program(builder, &hlo, "jit_train", 1);
    build_plane(builder, "/host:CPU");
}

TEST(a_regression_is_traced_to_its_scope_and_line_whatever_the_numbering)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_model(&base, (struct model){"fusion.14", "fusion.15", 29, 30});
    build_model(&trace, (struct model){"fusion.15", "fusion.14", 40, 9, 1.5});

    json_auto_t *comparison = compare(&trace, &base);

    assert_true(json_get_boolean(comparison, "significant"));
    assert_mentions(json_get_text(comparison, "verdict"), "15% slower");
    assert_mentions(json_get_text(comparison, "verdict"), "layer_1/mlp (model.py:41)");
    assert_change(comparison, 0, "dot.99", 0, 1.5);
    assert_change(comparison, 1, "fusion.14", 3, 3);
    assert_figure(json_object_get(json_object_get(comparison, "breakdown"), "compute"), "change_ms", 1.5);
}

TEST(one_or_two_whole_steps_show_no_change_that_is_not_there)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_model(&base, (struct model){"a", "b", 1, 30});
    build_model(&trace, (struct model){"a", "b", 1, 2});

    json_auto_t *comparison = compare(&trace, &base);

    assert_false(json_get_boolean(comparison, "significant"));
    assert_mentions(json_get_text(comparison, "verdict"), "too few steps");
    assert_change(comparison, 0, "a", 7, 7);
}

TEST(a_share_that_grows_is_named_though_the_noise_hides_the_step)
{
    AUTO_BUILDER struct builder base = {0}, grown = {0}, alike = {0};

    build_model(&base, (struct model){"a", "b", 1, 30, .is_uneven = true});
    build_model(&grown, (struct model){"a", "b", 1, 30, .norm_ms = 7, .is_uneven = true});
    build_model(&alike, (struct model){"a", "b", 1, 30, .extra_ms = 2, .norm_ms = 5, .is_uneven = true});

    json_auto_t *named = compare(&grown, &base), *silent = compare(&alike, &base);

    assert_false(json_get_boolean(named, "significant") || json_get_boolean(silent, "significant"));
    assert_mentions(json_get_text(named, "verdict"),
                    "But norm (model.py:3) takes 50% of the ops' time, and took 30% in the base.");
    assert_null(strstr(json_get_text(silent, "verdict"), "But"));
}

/* One step in 15 takes twice as long, at random. That counts in the mean, which then needs some hundred
 * steps. */
static void build_noisy(struct builder *builder, uint64_t *seed, double step_ms)
{
    build_host(builder, "worker");
    build_plane(builder, "/device:TPU:0");
    build_line(builder, "XLA Modules", 0);
    for (int64_t i = 0, now = 0, length; i < 300; i++, now += length) {
        length =
            MS(step_ms * (0.92 + (double)random_below(seed, 160) / 1000) * (random_below(seed, 15) ? 1 : 2));
        build_event(builder, "jit_train(1)", now, length);
    }
}

TEST(noise_is_seldom_significant_and_15_percent_nearly_always)
{
    int counts[2] = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 200; round++) {
        AUTO_BUILDER struct builder trace = {0}, base = {0};

        build_noisy(&base, &seed, 100);
        build_noisy(&trace, &seed, round % 2 ? 115 : 100);

        json_auto_t *comparison = compare(&trace, &base);

        counts[round % 2] += json_get_boolean(comparison, "significant");
    }
    assert_in_range(counts[0], 0, 2);
    assert_in_range(counts[1], 95, 100);
}

/* Steps of about so long on the device, after every so many of which the host saves. */
struct run {
    double step_ms, pause_ms;
    int period, first_pause, steps;
    uint64_t seed;
};

static json_t *digest_like(struct run run)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    for (int line = 0; line < 3; line++) {
        uint64_t seed = run.seed + 1;
        double now = 0;

        if (line != 1)
            build_plane(&builder, line == 0 ? "/device:TPU:0" : "/host:CPU");
        build_line(&builder, line == 0 ? "XLA Modules" : line == 1 ? "XLA Ops" : "python", 0);
        for (int i = 0; i < run.steps; i++) {
            const double ms = run.step_ms * (0.995 + (double)random_below(&seed, 100) / 1e4);
            const bool pauses = run.period > 0 && i % run.period == run.first_pause;

            if (line < 2)
                build_event(&builder, line == 0 ? "jit_train(1)" : "fusion.1", MS(now), MS(ms));
            else if (pauses)
                build_event(&builder, "save", MS(now + ms), MS(run.pause_ms));
            now += ms + (pauses ? run.pause_ms : 0);
        }
    }
    return digest_of(builder_files(&builder), false);
}

/* Takes both arrays. */
static enum gate gate_of(json_t *new_digests, json_t *new_bases, const char *part)
{
    json_auto_t *digests = new_digests, *bases = new_bases, *comparison = digests_compare(digests, bases);
    struct error why = {0};
    const enum gate gate = gate_judge(comparison, digests, bases, 5, &why);
    AUTO_FREE char *said =
        text_format("%s %s %s", json_get_text(comparison, "verdict"), why.message, why.hint);

    assert_mentions(said, part);
    return gate;
}

static enum gate gate_of_pair(struct run now, struct run base, const char *part)
{
    return gate_of(json_pack("[o]", digest_like(now)), json_pack("[o]", digest_like(base)), part);
}

TEST(periodic_pauses_count_in_the_step_and_not_in_the_noise)
{
    for (uint64_t round = 0; round < 60; round++) {
        uint64_t seed = round + 1;
        const int period = 2 + (int)random_below(&seed, round % 2 ? 12 : 90);
        const struct run even = {51, .steps = 40};
        struct run runs[2];

        for (size_t i = 0; i < COUNT(runs); i++)
            runs[i] = (struct run){51,
                                   50 * period,
                                   period,
                                   (int)random_below(&seed, period),
                                   3 * period + 2 + (int)random_below(&seed, 3 * (uint64_t)period),
                                   2 * round + i};
        assert_int_equal(gate_of_pair(runs[0], even, "on the host, where save keeps the devices waiting"),
                         GATE_SLOWER);
        assert_int_equal(gate_of_pair(even, runs[0], "faster"), GATE_PASSED);
        assert_int_equal(gate_of_pair(runs[0], runs[1], "No significant change"), GATE_PASSED);
        runs[0].step_ms *= 1.6;
        assert_int_not_equal(gate_of_pair(runs[0], runs[1], ""), GATE_PASSED);
    }
}

TEST(a_gate_that_cannot_judge_does_not_pass)
{
    const struct run even = {50, .steps = 30}, once = {50, 1000, 99, 7, 30},
                     at_the_end = {50, 400, 99, 29, 30};
    json_t *cut = digest_like(even), *more_hosts = digest_like(even);

    assert_int_equal(gate_of_pair(once, even, "cannot tell whether a change of +6"), GATE_UNDECIDED);
    assert_int_equal(gate_of_pair(once, once, "Take five or more runs a side"), GATE_UNDECIDED);
    assert_int_equal(gate_of_pair(at_the_end, even, "outside its whole steps"), GATE_UNDECIDED);
    assert_int_equal(gate_of_pair((struct run){50, .steps = 2}, even, "ten steps or more"), GATE_UNDECIDED);
    json_array_append_new(
        json_object_get(json_object_get(cut, "summary"), "findings"),
        json_of("{'code': 'maybe_truncated', 'misleading': true, 'message': 'It is cut.'}"));
    assert_int_equal(gate_of(json_pack("[o]", cut), json_pack("[o]", digest_like(even)), "It is cut."),
                     GATE_UNDECIDED);
    json_object_set_new(json_object_get(more_hosts, "summary"), "host_count", json_integer(2));
    assert_int_equal(
        gate_of(json_pack("[o]", digest_like(even)), json_pack("[o]", more_hosts), "fewer hosts"),
        GATE_UNDECIDED);
}

/* Each run is even in itself. The machine wanders by up to 6% from one to the next, and gets 3% slower with
 * each turn. */
TEST(several_runs_a_side_tell_a_change_from_the_machines_drift)
{
    int counts[2][3] = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 200; round++) {
        json_t *sides[] = {json_array(), json_array()};

        for (int i = 0; i < 10; i++) {
            const int turn = i / 2;
            const double speed = 0.94 + (double)random_below(&seed, 120) / 1000 + 0.03 * turn;

            json_array_append_new(sides[i % 2], digest_like((struct run){
                                                    speed * (i % 2 && round % 2 ? 120 : 100), .steps = 4}));
        }
        counts[round % 2][gate_of(sides[1], sides[0], "")]++;
    }
    assert_in_range(counts[0][GATE_SLOWER], 0, 5);
    assert_in_range(counts[0][GATE_PASSED], 30, 100);
    assert_in_range(counts[1][GATE_SLOWER], 95, 100);
    assert_int_equal(counts[1][GATE_PASSED], 0);
}

/* Two runs in five are up to 60% slower, because of the machine's other work. */
TEST(runs_that_were_disturbed_do_not_hide_a_change)
{
    int counts[2][3] = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 100; round++) {
        json_t *sides[] = {json_array(), json_array()};

        for (int i = 0; i < 30; i++) {
            const double speed =
                1 + (double)random_below(&seed, random_below(&seed, 5) < 2 ? 600 : 50) / 1000;

            json_array_append_new(sides[i % 2], digest_like((struct run){
                                                    speed * (i % 2 && round % 2 ? 120 : 100), .steps = 4}));
        }
        counts[round % 2][gate_of(sides[1], sides[0], "")]++;
    }
    assert_in_range(counts[0][GATE_SLOWER], 0, 2);
    assert_in_range(counts[1][GATE_SLOWER], 47, 50);
    assert_int_equal(counts[1][GATE_PASSED], 0);
}

TEST(a_digest_of_release_1_1_is_compared_by_its_mean)
{
    for (int steps = 40; steps <= 400; steps *= 10) {
        json_auto_t *stored = digest_like((struct run){50, 500, 10, 4, steps});
        json_auto_t *base = digest_like((struct run){50, .steps = 30});

        json_object_del(stored, "noise");
        json_object_del(stored, "host_work");
        json_object_set_new(stored, "noise_ms", json_real(1));

        json_auto_t *comparison = digest_compare(stored, base);

        assert_in_range(json_get_number(json_object_get(comparison, "step"), "ms"), 99, 101);
        assert_int_equal(json_get_boolean(comparison, "significant"), steps == 40);
        assert_string_equal(json_get_text(row(comparison, "warnings", 0), "code"),
                            steps == 40 ? "" : "summary_outdated");
    }
}

TEST(an_op_too_small_to_be_kept_is_not_taken_for_a_new_one)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 1, 5000);
    build_tpu_host(&trace, "a", 1, 5000);
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *name = text_format("op.%03d", i);

        build_event(&base, name, MS(100 + 20 * i), MS(10));
        build_event(&trace, name, MS(100 + 20 * i), i == 199 ? MS(10.5) : MS(10));
    }

    json_auto_t *comparison = compare(&trace, &base);
    const json_t *op = json_find(json_object_get(comparison, "ops"), "name", "op.199");

    assert_true(json_is_null(json_object_get(op, "base_ms")));
    assert_figure(op, "change_ms", 0.5);
    assert_int_equal(row_count(comparison, "ops"), 20);
}

TEST(without_steps_ops_are_compared_per_call)
{
    AUTO_BUILDER struct builder trace = {0}, base = {0};

    build_tpu_host(&base, "a", 50, 4);
    build_tpu_host(&trace, "a", 0, 0);
    build_event(&trace, "matmul", 0, MS(3));
    build_event(&trace, "reduce", MS(3), MS(2));

    json_auto_t *comparison = compare(&trace, &base);

    assert_true(json_is_null(json_object_get(comparison, "step")));
    assert_string_equal(json_get_text(comparison, "per"), "call");
    assert_change(comparison, 0, "reduce", 1, 2);
    assert_mentions(json_get_text(row(comparison, "warnings", 0), "message"),
                    "This trace shows no whole step");
}

TEST(digests_of_release_1_0_are_served_as_stored_with_the_new_keys_null)
{
    AUTO_BUILDER struct builder trace = {0};
    json_auto_t *old =
        json_of("{'version': 1, 'op_count': 1, 'device_steps': 10, 'ops': [['matmul', 30.0, 31.0, 10]], "
                "'summary': {'steps': {'source': 'host_annotation', 'median_ms': 4.0}}}");

    build_tpu_host(&trace, "a", 3, 5);

    json_auto_t *digest = digest_of(builder_files(&trace), false), *summary = digest_summary(old);
    json_auto_t *same = digest_compare(old, old), *mixed = digest_compare(digest, old);

    assert_true(json_is_null(json_object_get(summary, "verdict")));
    assert_json(row(summary, "top_ops", 0),
                "{'name': 'matmul', 'self_ms': 30.0, 'total_ms': 31.0, 'count': 10, "
                "'category': null, 'scope': null, 'source': null, 'program': null}");
    assert_change(same, 0, "matmul", 3, 3);
    assert_true(json_is_null(json_object_get(same, "significant")));
    assert_change(mixed, 0, "matmul", 3, 4);
    assert_string_equal(json_get_text(row(mixed, "warnings", 0), "code"), "step_sources_differ");
    assert_string_equal(json_get_text(row(mixed, "warnings", 1), "code"), "summary_outdated");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_are_per_step_whatever_the_length_and_the_hosts),
        cmocka_unit_test(a_regression_is_traced_to_its_scope_and_line_whatever_the_numbering),
        cmocka_unit_test(one_or_two_whole_steps_show_no_change_that_is_not_there),
        cmocka_unit_test(a_share_that_grows_is_named_though_the_noise_hides_the_step),
        cmocka_unit_test(noise_is_seldom_significant_and_15_percent_nearly_always),
        cmocka_unit_test(periodic_pauses_count_in_the_step_and_not_in_the_noise),
        cmocka_unit_test(a_gate_that_cannot_judge_does_not_pass),
        cmocka_unit_test(several_runs_a_side_tell_a_change_from_the_machines_drift),
        cmocka_unit_test(runs_that_were_disturbed_do_not_hide_a_change),
        cmocka_unit_test(a_digest_of_release_1_1_is_compared_by_its_mean),
        cmocka_unit_test(an_op_too_small_to_be_kept_is_not_taken_for_a_new_one),
        cmocka_unit_test(without_steps_ops_are_compared_per_call),
        cmocka_unit_test(digests_of_release_1_0_are_served_as_stored_with_the_new_keys_null),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
