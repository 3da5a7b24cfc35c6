#include "analysis/xspace/hlo.h"

#include "tests/support/gunzip_export.h"
#include "tests/unit/analysis/analysis_checks.h"

#define LIBRARY "/venv/lib/python3.12/site-packages/"

static void build_model(struct hlo_builder *hlo)
{
    const unsigned main = build_frame(hlo, 0, "/job/train.py", "<module>", 90);
    const unsigned mlp = build_frame(hlo, main, "/job/model.py", "mlp", 30);
    const unsigned dense = build_frame(hlo, mlp, LIBRARY "flax/linen/linear.py", "__call__", 271);

    build_instruction(hlo, (struct instruction){"conv.1", "convolution",
                                                "jit(train)/jvp(layer_1)/mlp/dot_general", .frame = dense});
    build_instruction(hlo, (struct instruction){"add.2", "add", "jit(train)/residual/add", .frame = main});
    build_computation(hlo, 1, true);
    build_instruction(
        hlo, (struct instruction){"scatter.3", "reduce-scatter", "jit(train)/grads/psum", .frame = main});
    build_computation(hlo, 2, false);
    build_instruction(hlo, (struct instruction){"fusion.4", "fusion", "jit(train)/residual/add",
                                                .frame = main, .calls = 1});
    build_instruction(hlo, (struct instruction){"start.5", "async-start", .id = 5, .calls = 2});
    build_instruction(hlo, (struct instruction){"done.6", "async-done", .operand = 5});
    build_instruction(
        hlo, (struct instruction){"call.7", "custom-call", .target = "__cudnn$fmhaSoftmax", .frame = mlp});
}

static void assert_origin(const json_t *op, const char *category, const char *scope, const char *source)
{
    assert_string_equal(json_get_text(op, "category"), category);
    assert_string_equal(json_get_text(op, "scope"), scope);
    assert_string_equal(json_get_text(op, "source"), source);
}

static void build_gpu(struct builder *builder)
{
    build_host(builder, "worker");
    build_plane(builder, "/device:GPU:0");
    build_line(builder, "Stream #1", 0);
    build_event(builder, "fusion_4", 0, MS(9));
    build_text(builder, "hlo_op", "command_buffer_2");
    build_integer(builder, "program_id", 1);
    build_op(builder, "done.6", 1, 10, 8);
    build_op(builder, "call.7", 1, 20, 7);
    build_plane(builder, "/host:metadata");
}

TEST(ops_get_the_category_scope_and_line_of_their_main_work)
{
    AUTO_BUILDER struct builder builder = {0};
    struct hlo_builder hlo = {0};

    build_gpu(&builder);
    build_model(&hlo);
    build_program(&builder, &hlo, "jit_train", 1);

    json_auto_t *summary = summary_of(&builder),
                *export = gunzip_export(&builder.files, 4096, &(struct error){0});
    const json_t *args =
        json_object_get(json_find(json_object_get(export, "traceEvents"), "name", "fusion_4"), "args");

    assert_origin(row(summary, "top_ops", 0), "matmul", "layer_1/mlp", "/job/model.py:30");
    assert_origin(row(summary, "top_ops", 1), "collective", "grads", "/job/train.py:90");
    assert_origin(row(summary, "top_ops", 2), "attention", "", "/job/model.py:30");
    assert_json(row(summary, "scopes", 0),
                "{'name': 'layer_1/mlp', 'source': '/job/model.py:30', 'self_ms': 9.0}");
    assert_origin(args, "", "layer_1/mlp", "/job/model.py:30");
}

TEST(damaged_hlo_costs_only_the_origins)
{
    struct hlo_builder hlo = {0};
    uint64_t seed = 1;

    build_model(&hlo);

    AUTO_BUFFER struct buffer proto = build_proto(&hlo, "jit_train");

    for (size_t at = 0; at < proto.size; at++) {
        AUTO_BUILDER struct builder builder = {0};
        const char was = proto.data[at];

        proto.data[at] = (char)random_below(&seed, 256);
        build_gpu(&builder);
        build_attachment(&builder, "jit_train(1)", "Hlo Proto", proto.data, proto.size);
        proto.data[at] = was;

        json_auto_t *summary = summary_of(&builder);

        assert_figure(row(summary, "top_ops", 0), "self_ms", 9);
    }
}

TEST(a_program_larger_than_the_window_and_the_limit_keeps_its_first_ops)
{
    AUTO_BUILDER struct builder builder = {0};
    struct hlo_builder hlo = {0};

    build_gpu(&builder);
    build_model(&hlo);
    for (int i = 0; i < HLO_MAX_INSTRUCTIONS; i++)
        build_instruction(&hlo, (struct instruction){"add", "add"});
    build_program(&builder, &hlo, "jit_train", 1);

    json_auto_t *summary = summary_of(&builder);

    assert_true(builder.hosts[0].size > WINDOW_SIZE);
    assert_origin(row(summary, "top_ops", 0), "matmul", "layer_1/mlp", "/job/model.py:30");
}

TEST(a_job_that_is_an_installed_package_is_the_users_code)
{
    AUTO_BUILDER struct builder builder = {0};
    struct hlo_builder hlo = {0};
    unsigned frame = build_frame(&hlo, 0, LIBRARY "trainer/main.py", "<module>", 1);

    frame = build_frame(&hlo, frame, LIBRARY "trainer/layers/mlp.py", "mlp", 2);
    build_instruction(&hlo,
                      (struct instruction){"fusion.4", "dot",
                                           .frame = build_frame(&hlo, frame, LIBRARY "flax/a.py", "f", 3)});
    build_gpu(&builder);
    build_program(&builder, &hlo, "jit_train", 1);

    json_auto_t *summary = summary_of(&builder);

    assert_origin(row(summary, "top_ops", 0), "matmul", "", LIBRARY "trainer/layers/mlp.py:2");
}

TEST(a_scope_is_the_users_part_of_a_path)
{
    static const char *const cases[][2] = {
        {"jit(step)/transpose(jvp(layer_1))/mlp/dot_general", "layer_1/mlp"},
        {"jit(step)/jit(main)/jvp(Model/encoder)/while/body/checkpoint/block/jit(relu)/max:",
         "Model/encoder/block"},
        {"jit(f)/transpose(jvp(a))/jvp(a)/rematted_computation/bsd,de->bse/dot_general", "a"},
        {"jit(f)/a/reshape[new_sizes=(2, 3)]", "a"},
        {"jit(f)/a/mul;jit(f)/b/add", "a"},
        {"jit(f)/(jvp(loss)/sum:jvp(mlp)/dot_general)", ""},
        {"jit(f", ""},
        {"params", ""},
    };
    char scope[NAME_SIZE];

    for (size_t i = 0; i < COUNT(cases); i++) {
        scope_of_path(cases[i][0], scope);
        assert_string_equal(scope, cases[i][1]);
    }
}

TEST(a_tpus_own_stack_gives_the_line_when_there_is_no_hlo)
{
    static const char stack[] = "/job/train.py:9:2\n/job/model.py:30:4\n" LIBRARY "flax/linear.py:271:8\n";
    char source[NAME_SIZE];

    source_of_stack((struct wire){(const uint8_t *)stack, (const uint8_t *)stack + strlen(stack)}, source);
    assert_string_equal(source, "/job/model.py:30");
    assert_false(file_is_users("/opt/pathprof/_agent/agent.py"));
    assert_true(file_is_users("/opt/pathprof/demo/train.py"));
}

TEST(a_program_from_the_cache_finds_its_hlo_under_another_id)
{
    static const struct {
        unsigned ids[2];
        const char *source;
    } cases[] = {{{3, 6}, "/job/model.py:30"}, {{40}, "/job/model.py:30"}, {{40, 50}, ""}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUILDER struct builder builder = {0};
        struct hlo_builder hlo = {0};

        build_host(&builder, "worker");
        build_plane(&builder, "/host:CPU");
        build_line(&builder, "device", 0);
        build_op(&builder, "fusion.4", 1, 0, 9);
        build_op(&builder, "multiply_reduce_fusion.2", 1, 9, 1);
        build_plane(&builder, "/host:metadata");
        for (size_t j = 0; j < 2 && cases[i].ids[j]; j++) {
            if (j == 0)
                build_model(&hlo);
            build_program(&builder, &hlo, "jit_train", cases[i].ids[j]);
        }

        json_auto_t *summary = summary_of(&builder);

        assert_string_equal(json_get_text(row(summary, "top_ops", 0), "source"), cases[i].source);
        assert_string_equal(json_get_text(row(summary, "top_ops", 1), "category"), "reduction");
        assert_int_equal(finding_of(summary, "hlo_missing") != NULL, !*cases[i].source);
    }
}

TEST(donating_is_advised_for_a_copied_argument_that_a_result_can_replace)
{
    enum {
        NOT_DONATED,
        DONATED,
        NOT_RETURNED,
        NO_ARGUMENT,
        CASES
    };

    for (int which = 0; which < CASES; which++) {
        AUTO_BUILDER struct builder builder = {0};
        struct hlo_builder hlo = {0};

        build_tpu_job(&builder, "worker", 9, (struct tpu_step){10, .copy_ms = 90}, NULL);
        build_plane(&builder, "/host:metadata");
        build_frame(&hlo, build_frame(&hlo, 0, "/job/a.py", "<module>", 15), "/job/a.py", "train", 6);
        build_instruction(&hlo, (struct instruction){"buffer.1", which == NO_ARGUMENT ? "add" : "parameter",
                                                     "buffer", .id = 1, .width = 64, .parameter = 2});
        build_instruction(&hlo, (struct instruction){"copy-done.3", "copy", .operand = 1, .width = 64});
        build_result(&hlo, which == NOT_RETURNED ? 8 : 64);
        build_donation(&hlo, which == DONATED ? 2 : 1);
        build_program(&builder, &hlo, "jit_train", 1);

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, "copy_bound",
                     which == NOT_DONATED ? "train (a.py:6) copies its argument buffer. Donate it"
                                          : "most for copy-done.3");
    }
}

TEST(kernels_and_categories_of_the_vendors_have_their_kind)
{
    static const char *const cases[][2] = {
        {"CopyDeviceToDevice", "copy"},
        {"CopyHostToDevice", "copy"},
        {"MEMORY_COPY_DEVICE_TO_HOST", "copy"},
        {"cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7", "attention"},
        {"flash_fprop", "attention"},
        {"flash_bprop", "attention"},
        {"sm90_xmma_fprop_implicit_gemm_bf16", "convolution"},
        {"volta_scudnn_128x64_relu_interior_nn_v1", "convolution"},
        {"Im3d2Col", "convolution"},
        {"splitKreduce_kernel", "matmul"},
        {"nchwToNhwcKernel", "formatting"},
        {"transformer_engine::ln_fwd_tuned_kernel", "reduction"},
        {"loop_add_fusion_3", "elementwise"},
        {"sparsecorev0 infeed wait", "copy"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUILDER struct builder builder = {0};

        build_host(&builder, "worker");
        build_plane(&builder, "/device:GPU:0");
        build_line(&builder, "Stream #1", 0);
        build_event(&builder, cases[i][0], 0, MS(1));

        json_auto_t *summary = summary_of(&builder);

        assert_string_equal(json_get_text(row(summary, "top_ops", 0), "category"), cases[i][1]);
        assert_figure(row(summary, "devices", 0), "copy_ms", text_equal(cases[i][1], "copy"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_get_the_category_scope_and_line_of_their_main_work),
        cmocka_unit_test(damaged_hlo_costs_only_the_origins),
        cmocka_unit_test(a_program_larger_than_the_window_and_the_limit_keeps_its_first_ops),
        cmocka_unit_test(a_job_that_is_an_installed_package_is_the_users_code),
        cmocka_unit_test(a_scope_is_the_users_part_of_a_path),
        cmocka_unit_test(a_tpus_own_stack_gives_the_line_when_there_is_no_hlo),
        cmocka_unit_test(a_program_from_the_cache_finds_its_hlo_under_another_id),
        cmocka_unit_test(donating_is_advised_for_a_copied_argument_that_a_result_can_replace),
        cmocka_unit_test(kernels_and_categories_of_the_vendors_have_their_kind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
