/* Bytes that can be read at any offset: a local file, or an object in a bucket. One thread uses an input at a
 * time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/base/memory.h"

struct input {
    uint64_t size;
    /* Reads exactly size bytes, which lie within the input, or fails with ERROR_STORAGE. */
    int (*read)(struct input *input, uint64_t offset, void *out, size_t size, struct error *error);
    void (*free)(struct input *input);
};

#define AUTO_INPUT AUTO(input_release)

/* Takes the descriptor, also on failure. It must be a regular file's. */
int input_from_descriptor(int descriptor, struct input **out, struct error *error);

/* For a short magic number. False also if the input cannot be read, which its next reader finds too. */
bool input_begins_with(struct input *input, const char *magic);

void input_free(struct input *input);
void input_release(struct input **input);
