#include "analysis/xspace/window.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* What is read after a long skip, when the caller is likely to skip again. */
#define GLANCE_SIZE ((size_t)256 << 10)

void window_clear(struct window *window)
{
    if (!window->is_borrowed)
        free(window->data);
    *window = (struct window){0};
}

/* A window that holds all of its input never moves, so its bytes can be shared. */
struct window window_beside(const struct window *first, uint64_t end)
{
    struct input *input = first->input;

    if (first->held.at == 0 && first->held.end == input->size)
        return (struct window){input, 0, first->held, first->data, true};
    return (struct window){input, input->size - end};
}

int window_move(struct window *window, struct extent wanted, struct error *error)
{
    struct input *input = window->input;
    const bool skipped = wanted.at >= window->held.end + WINDOW_SIZE;
    const uint64_t ahead = skipped ? MAX(GLANCE_SIZE, wanted.end - wanted.at) : WINDOW_SIZE;
    const size_t size = MIN(ahead, input->size - window->unwanted - wanted.at);

    if (!window->data)
        window->data = memory_resize(NULL, MIN(WINDOW_SIZE, input->size), 1);
    window->held = (struct extent){0};
    if (size > 0 && input->read(input, wanted.at, window->data, size, error) < 0)
        return -1;
    window->held = (struct extent){wanted.at, wanted.at + size};
    return 0;
}

int window_find(struct window *window, struct extent message, uint64_t number, struct extent *content,
                struct error *error)
{
    struct wire_field field;
    int more;

    do
        more = window_next(window, &message, (struct wire_shape){0}, &field, content, error);
    while (more > 0 && field.number != number);
    return more;
}

void window_fail_mangled(uint64_t offset, struct error *error)
{
    error_set(error, ERROR_CORRUPT_TRACE, "damaged or not an XSpace: no valid field at byte %" PRIu64,
              offset);
}

void window_fail_field(const struct window *window, struct extent message, bool ran_out, struct error *error)
{
    if (!ran_out || message.end < window->input->size)
        window_fail_mangled(message.at, error);
    else
        error_set(error, ERROR_CORRUPT_TRACE,
                  "cut short or not an XSpace: it ends after %" PRIu64 " bytes, inside the field that starts "
                  "at byte %" PRIu64,
                  message.end, message.at);
}
