#include "analysis/xspace/category.h"

#include <ctype.h>

#include "analysis/xspace/names.h"

static const struct {
    const char *name;
    const char *const *opcodes;      /* whole, but for a number and -start or -done */
    const char *const *kernel_words; /* anywhere in a name, in lower case */
} categories[CATEGORY_COUNT] = {
    [CATEGORY_OTHER] = {"other"},
    [CATEGORY_CONTROL] = {"control", WORDS("while", "call", "conditional", "megacore fusion")},
    [CATEGORY_COPY] = {"copy", WORDS("copy", "async-copy", "infeed", "outfeed", "sparsecorev0 infeed",
                                     "sparsecorev0 infeed wait", "sparsecorev0 outfeed")},
    [CATEGORY_FORMATTING] = {"formatting",
                             WORDS("transpose", "reshape", "broadcast", "concatenate", "pad", "slice",
                                   "reverse", "data formatting"),
                             WORDS("transpose", "nchwtonhwc", "nhwctonchw")},
    [CATEGORY_ELEMENTWISE] = {"elementwise",
                              WORDS("add", "subtract", "multiply", "divide", "maximum", "minimum", "negate",
                                    "abs", "exponential", "log", "logistic", "tanh", "erf", "sine", "cosine",
                                    "power", "sqrt", "rsqrt", "select", "compare", "clamp", "convert", "and",
                                    "or", "xor", "not", "iota", "loop fusion", "non-fusion elementwise"),
                              WORDS("elementwise", "gelu", "silu", "quantiz")},
    [CATEGORY_INDEXING] = {"indexing", WORDS("gather", "scatter", "dynamic-slice", "dynamic-update-slice")},
    [CATEGORY_REDUCTION] = {"reduction",
                            WORDS("reduce", "reduce-window", "select-and-scatter", "input fusion"),
                            WORDS("softmax", "reduce", "layernorm", "layer_norm", "rmsnorm", "rms_norm",
                                  "batchnorm", "batch_norm", "$norm", "ln_fwd", "ln_bwd")},
    [CATEGORY_SORT] = {"sort", WORDS("sort", "topk"), WORDS("sort", "topk", "top_k")},
    [CATEGORY_CUSTOM] = {"custom", WORDS("custom-call", "custom fusion")},
    [CATEGORY_CALLBACK] = {"callback", NULL, WORDS("callback")},
    [CATEGORY_COLLECTIVE] = {"collective",
                             WORDS("all-reduce", "all-gather", "all-to-all", "ragged-all-to-all",
                                   "reduce-scatter", "all-reduce-scatter", "collective-permute",
                                   "collective-broadcast", "async-collective", "send", "recv", "host send",
                                   "host recv", "psum", "psum_invariant", "pmax", "pmin", "ppermute"),
                             WORDS("nccl", "rccl", "allreduce", "all_reduce", "allgather", "all_gather",
                                   "alltoall", "all_to_all", "reducescatter", "reduce_scatter")},
    [CATEGORY_CONVOLUTION] = {"convolution",
                              WORDS("convolution", "convolution base-dilated", "convolution window-dilated"),
                              WORDS("$conv", "cudnn-conv", "convolution", "conv2d", "conv3d", "fprop",
                                    "dgrad", "wgrad", "winograd", "conv1d", "conv1x1", "conv_fwd", "conv_bwd",
                                    "naive_conv", "implicit_gemm", "igemm_", "scudnn",
                                    "884cudnn", "1688cudnn", "im2col", "im2d2col", "im3d2col", "col2im")},
    [CATEGORY_MATMUL] = {"matmul", WORDS("dot", "dot_general", "ragged-dot", "scaled-dot", "output fusion"),
                         WORDS("gemm", "gemv", "matmul", "cublas", "cijk_", "nvjet", "gmm", "ragged_dot",
                               "splitk")},
    [CATEGORY_ATTENTION] = {"attention", NULL, WORDS("attention", "attn", "fmha", "flash", "splash", "sdpa")},
};

const char *category_name(enum category category)
{
    return categories[category].name;
}

static bool cut_suffix(char *text, const char *suffix)
{
    const bool found = text_ends(text, suffix);

    if (found)
        text[strlen(text) - strlen(suffix)] = '\0';
    return found;
}

static enum category category_listing(const char *opcode)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (categories[category].opcodes && is_any(opcode, categories[category].opcodes))
            return category;
    return CATEGORY_OTHER;
}

enum category category_of_opcode(const char *text)
{
    char opcode[48] = "";

    text += text[0] == '%';
    for (size_t i = 0; i < sizeof opcode - 1 && text[i] && text[i] != '.'; i++)
        opcode[i] = text[i];

    const bool is_async = cut_suffix(opcode, "-start") || cut_suffix(opcode, "-done");
    enum category category = category_listing(opcode);

    if (category == CATEGORY_OTHER && cut_suffix(opcode, " fusion"))
        category = category_listing(opcode);
    if (!is_async)
        return category;
    /* An asynchronous slice moves data between memories, and an asynchronous call holds no ops. */
    if (text_ends(opcode, "slice"))
        return CATEGORY_COPY;
    return category == CATEGORY_CONTROL ? CATEGORY_OTHER : category;
}

enum category category_of_kernel(const char *name)
{
    char lower[NAME_SIZE] = "";

    for (size_t i = 0; i < sizeof lower - 1 && name[i]; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    /* Attention's kernels may say fprop, as a convolution's do, and many of those say gemm. */
    if (mentions_any(lower, categories[CATEGORY_CONVOLUTION].kernel_words) &&
        !mentions_any(lower, categories[CATEGORY_ATTENTION].kernel_words))
        return CATEGORY_CONVOLUTION;
    for (enum category category = CATEGORY_COUNT - 1; category > CATEGORY_OTHER; category--)
        if (categories[category].kernel_words && mentions_any(lower, categories[category].kernel_words))
            return category;
    return CATEGORY_OTHER;
}

enum category category_of_fusion(const char *name)
{
    enum category most = CATEGORY_OTHER;
    char words[NAME_SIZE];

    if (!text_starts(name, "wrapped_") && !strstr(name, "_fusion"))
        return CATEGORY_OTHER;
    TEXT_PRINT(words, "%s", name);
    for (char *rest = words, *word; (word = strsep(&rest, "_"));) {
        const enum category category = category_of_opcode(word);

        most = category > most ? category : most;
    }
    return most == CATEGORY_COPY ? CATEGORY_FORMATTING : most;
}

enum category category_refined(enum category category, const char *path)
{
    const char *primitive = basename(path);

    /* A TPU multiplies matrices with its convolution instruction, and reaches the host with send and recv. */
    if (category == CATEGORY_CONVOLUTION && *primitive && !strstr(path, "conv_general"))
        return CATEGORY_MATMUL;
    if (category == CATEGORY_MATMUL && text_starts(primitive, "conv_general"))
        return CATEGORY_CONVOLUTION;
    if ((category == CATEGORY_COLLECTIVE || category == CATEGORY_CUSTOM) &&
        mentions_any(primitive, WORDS("callback", "debug_print")))
        return CATEGORY_CALLBACK;
    return category;
}
