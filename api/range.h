#pragma once

#include <stdint.h>

enum range_kind {
    RANGE_WHOLE,
    RANGE_PART,
    RANGE_OUTSIDE
};

/* Reads a Range header, which may be NULL. One that we don't serve, such as a list, means the whole. */
enum range_kind range_parse(const char *header, uint64_t size, uint64_t *offset, uint64_t *length);
