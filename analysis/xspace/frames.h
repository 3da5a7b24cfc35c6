/* The Python stacks of a program's instructions, from its xla.StackFrameIndexProto. */
#pragma once

#include "analysis/xspace/texts.h"
#include "analysis/xspace/window.h"

/* Starts as {0}. Each table holds at most 262,144 rows; a stack that needs more has no source. */
struct frames {
    struct frame_file {
        const char *path;
        bool is_users;
    } * files;
    const char **functions;
    struct frame_place {
        uint32_t file, function, line;
    } * places;
    struct frame {
        uint32_t place, parent;
    } * all;
    size_t file_count, function_count, place_count, count;
};

int frames_read(struct frames *frames, struct window *window, struct extent index, struct texts *texts,
                struct error *error);
void frames_clear(struct frames *frames);

/* FILE:LINE of the innermost frame of the user's in the stack that ends at this frame, or NULL. */
const char *frames_source(const struct frames *frames, uint32_t id, struct texts *texts);

/* The first frame of the function that the program of this name was made from, or 0. */
uint32_t frames_of_function(const struct frames *frames, const char *program);

/* The frame that called this one, or 0. */
uint32_t frames_caller(const struct frames *frames, uint32_t id);
