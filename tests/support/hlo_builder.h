/* Writes an xla.HloProto in memory. Instructions go into the computation that is ended next. */
#pragma once

#include "tests/support/xspace_builder.h"

/* Starts as {0}. */
struct hlo_builder {
    struct buffer module, computation, frames;
    unsigned frame_count;
};

/* What is 0 or NULL is left out. */
struct instruction {
    const char *name, *opcode, *path, *target;
    unsigned frame, id, operand, calls, width, parameter;
};

/* Returns the new frame's id. Its parent is 0 if it is the outermost. */
unsigned build_frame(struct hlo_builder *hlo, unsigned parent, const char *file, const char *function,
                     unsigned line);
void build_instruction(struct hlo_builder *hlo, struct instruction instruction);
void build_computation(struct hlo_builder *hlo, unsigned id, bool is_fusion);
void build_argument(struct hlo_builder *hlo, unsigned width);
void build_result(struct hlo_builder *hlo, unsigned width);
void build_donation(struct hlo_builder *hlo, unsigned parameter);

/* Gives the proto, and empties the builder. */
struct buffer build_proto(struct hlo_builder *hlo, const char *name);

/* The same, into the plane being built, which is /host:metadata. */
void build_program(struct builder *builder, struct hlo_builder *hlo, const char *name, unsigned id);
