/* What kind of work an op does. */
#pragma once

/* A fusion takes the last of these that it holds. */
enum category {
    CATEGORY_OTHER,
    CATEGORY_CONTROL, /* while, call and conditional, which hold other ops */
    CATEGORY_COPY,
    CATEGORY_FORMATTING,
    CATEGORY_ELEMENTWISE,
    CATEGORY_INDEXING,
    CATEGORY_REDUCTION,
    CATEGORY_SORT,
    CATEGORY_CUSTOM,
    CATEGORY_CALLBACK,
    CATEGORY_COLLECTIVE,
    CATEGORY_CONVOLUTION,
    CATEGORY_MATMUL,
    CATEGORY_ATTENTION,
    CATEGORY_COUNT,
};

const char *category_name(enum category category);

/* Of an HLO opcode, of a TPU's hlo_category, or of an op that is named after its opcode: all-reduce-done.3.
 */
enum category category_of_opcode(const char *text);

/* Of a library's kernel or a custom call, by the words in its name. */
enum category category_of_kernel(const char *name);

/* Of a fusion whose HLO is missing. XLA names it after its main opcodes: multiply_reduce_fusion.2. */
enum category category_of_fusion(const char *name);

/* Corrects a category by the op's path, which ends in the JAX primitive that the op came from. */
enum category category_refined(enum category category, const char *path);
