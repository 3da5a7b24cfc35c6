/* A moving view of an input, for protobuf messages that are too large to hold. A read from a bucket is
 * an HTTP request, so reads are few and large. */
#pragma once

#include "analysis/xspace/wire.h"
#include "core/base/input.h"

#define WINDOW_SIZE ((size_t)4 << 20)

/* A stretch of the input that is yet to be decoded. */
struct extent {
    uint64_t at, end;
};

/* Starts as {input}. */
struct window {
    struct input *input;
    uint64_t unwanted; /* so many bytes at the input's end are not read ahead into */
    struct extent held;
    uint8_t *data;
    bool is_borrowed;
};

/* A second window on the same input, for what lies before end. It must not outlive the first. */
struct window window_beside(const struct window *first, uint64_t end);

void window_clear(struct window *window);

/* Moves the window over at most WINDOW_SIZE bytes. */
int window_move(struct window *window, struct extent wanted, struct error *error);

/* Finds the first field of a message with this number: 1, 0 if there is none, or -1. */
int window_find(struct window *window, struct extent message, uint64_t number, struct extent *content,
                struct error *error);

/* Set ERROR_CORRUPT_TRACE: the bytes at an offset, or the next field of a message, make no sense. */
void window_fail_mangled(uint64_t offset, struct error *error);
void window_fail_field(const struct window *window, struct extent message, bool ran_out, struct error *error);

/* The first bytes of an extent, at most limit <= WINDOW_SIZE. They last until the window is next used. */
WIRE_INLINE int window_view(struct window *window, struct extent extent, size_t limit, struct wire *out,
                            struct error *error)
{
    if (extent.end - extent.at > limit)
        extent.end = extent.at + limit;
    if ((extent.at < window->held.at || extent.end > window->held.end) &&
        window_move(window, extent, error) < 0)
        return -1;
    out->at = window->data + (extent.at - window->held.at);
    out->end = out->at + (extent.end - extent.at);
    return 0;
}

/* Takes the next field from a message, without reading its content: 1, 0 at the end, or -1. */
WIRE_INLINE int window_next(struct window *window, struct extent *message, struct wire_shape shape,
                            struct wire_field *field, struct extent *content, struct error *error)
{
    struct wire head;

    if (message->at == message->end)
        return 0;
    if (window_view(window, *message, WIRE_HEAD_MAX, &head, error) < 0)
        return -1;

    const uint8_t *start = head.at;

    if (!wire_head(&head, shape, field))
        return window_fail_field(window, *message, head.at == head.end, error), -1;
    content->at = content->end = message->at + (uint64_t)(head.at - start);
    if (field->type == WIRE_BYTES) {
        if (field->value > message->end - content->at)
            return window_fail_field(window, *message, true, error), -1;
        content->end += field->value;
    }
    message->at = content->end;
    return 1;
}
