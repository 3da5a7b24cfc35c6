/* Reads gzip. libarchive and libcurl can too, but neither checks all that gzip offers: each member's checksum
 * and length, and that the last one is whole. */
#pragma once

#include <sys/types.h>

#include "core/base/input.h"

#define GZIP_MAGIC "\x1f\x8b"

/* Bytes that can be read only in order. */
struct stream {
    /* How many it gave, which is 0 only at the end, or -1. */
    ssize_t (*read)(void *context, void *out, size_t size, struct error *error);
    void *context;
};

/* An input as a stream's context. Starts as {input}. */
struct input_cursor {
    struct input *input;
    uint64_t offset;
};

struct stream stream_of_input(struct input_cursor *cursor);

struct gunzip;

#define AUTO_GUNZIP AUTO(gunzip_release)

struct gunzip *gunzip_new(struct stream source);
void gunzip_release(struct gunzip **gunzip);

/* The plain bytes. Damage is ERROR_CORRUPT_TRACE, and may show only at their end. */
struct stream gunzip_stream(struct gunzip *gunzip);
