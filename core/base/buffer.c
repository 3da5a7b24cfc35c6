#include "core/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->size + more < buffer->capacity)
        return;
    buffer->capacity = MAX(buffer->size + more + 1, buffer->capacity * 2);
    buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
}

void buffer_vprint(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;

    va_copy(again, arguments);
    const size_t length = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    buffer_reserve(buffer, length);
    vsnprintf(buffer->data + buffer->size, length + 1, format, arguments);
    buffer->size += length;
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(buffer, format, arguments);
    va_end(arguments);
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    buffer_reserve(buffer, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_extend(buffer, size);

    if (size > 0)
        memcpy(room, data, size);
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
