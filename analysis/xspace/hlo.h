/* Streams an xla.HloProto, the compiled form of a program, and keeps where each op comes from. A real
 * model's has hundreds of MB, nearly all of which is skipped. */
#pragma once

#include "analysis/xspace/frames.h"
#include "analysis/xspace/origin.h"

/* What one file's programs may keep between them. Later ops have no origin. */
#define HLO_MAX_INSTRUCTIONS 200000
#define HLO_MAX_USER_FILES 4096

/* What the programs of one file share. Starts as {0}. */
struct hlo_store {
    struct texts texts;
    size_t instruction_count;
    struct user_file *user_files;
};

/* Starts as {0}. */
struct hlo {
    struct hlo_instruction *instructions;
    size_t count;
    const char *call_site;   /* FILE:LINE of the call that made JAX compile it, or NULL */
    struct extent signature; /* for hlo_read_arguments() */
};

/* Fails with ERROR_CORRUPT_TRACE or with the input's error, and then leaves the program empty. */
int hlo_read(struct hlo *hlo, struct window *window, struct extent proto, struct hlo_store *store,
             struct error *error);
void hlo_clear(struct hlo *hlo);
void hlo_store_clear(struct hlo_store *store);

/* NULL if the program has no such instruction. */
const struct origin *hlo_find(const struct hlo *hlo, const char *instruction);

/* Adds a line such as "int32[8,33]" for each of the program's arguments, up to 256 KB. */
int hlo_read_arguments(const struct hlo *hlo, struct window *window, struct buffer *out, struct error *error);

/* The path of the user's file with this last part, if any program that was read names one. */
const char *hlo_user_file(const struct hlo_store *store, const char *name);
