/* Where in the user's program an op comes from. */
#pragma once

#include "analysis/xspace/category.h"
#include "analysis/xspace/names.h"

/* What is unknown is NULL or 0. */
struct origin {
    const char *scope, *source;
    const char *loop;     /* the source of the innermost loop that it is in */
    const char *argument; /* for a copy that donating an argument of the program would save: its name */
    uint32_t shape;       /* a hash of the result's type and dimensions */
    enum category category;
    uint8_t loop_depth;
    bool repeats; /* it is in a loop or a branch, so one run of its program need not run it just once */
};

/* The user's part of an op's path: jit(step)/transpose(jvp(layer_1))/mlp/dot_general gives layer_1/mlp. */
void scope_of_path(const char *path, char out[NAME_SIZE]);

/* Whether a path names a file of the user's own, and not of Python, a library or pathprof. */
bool file_is_users(const char *path);

/* The innermost FILE:LINE of the user's in lines of FILE:LINE:COLUMN, the outermost first; else "". */
void source_of_stack(struct wire stack, char out[NAME_SIZE]);

/* Whether XLA would give this function's program this name: <lambda> is jit__lambda. */
bool program_is_of(const char *program, const char *function);
