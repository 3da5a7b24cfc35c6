/* Bytes that can be read at any offset: a local file, an object in a bucket, or memory. One thread
 * uses a source at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"
#include "core/base/memory.h"

struct source {
    uint64_t size;
    /* Reads exactly size bytes, which lie within the source, or fails with ERROR_STORAGE. */
    int (*read)(struct source *source, uint64_t offset, void *out, size_t size, struct error *error);
    void (*free)(struct source *source);
};

#define AUTO_SOURCE AUTO(source_release)

/* Takes the descriptor, also on failure. It must be a regular file's. */
int source_from_descriptor(int descriptor, struct source **out, struct error *error);

/* The bytes must outlive the source. */
struct source *source_from_memory(const void *data, size_t size);

void source_free(struct source *source);
void source_release(struct source **source);
