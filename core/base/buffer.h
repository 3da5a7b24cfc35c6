/* Bytes that grow. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "core/base/error.h"
#include "core/base/memory.h"

/* Starts as {0}. Once anything is added, data ends in a NUL that size does not count. */
struct buffer {
    char *data;
    size_t size, capacity;
};

#define AUTO_BUFFER AUTO(buffer_clear)

void buffer_add(struct buffer *buffer, const void *data, size_t size);
/* Adds room, for the caller to fill. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_print(struct buffer *buffer, const char *format, ...) PRINTF(2);
void buffer_vprint(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void buffer_clear(struct buffer *buffer);
