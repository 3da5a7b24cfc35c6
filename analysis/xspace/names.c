#include "analysis/xspace/names.h"

#include <sys/param.h>

#include "analysis/xspace/texts.h"
#include "core/base/table.h"

enum {
    BLOCK_SIZE = 68 << 10,
    BUDGET = 16 << 20,      /* some 250,000 names */
    ROLE_RESERVE = 1 << 20, /* beyond it, so that a flood of names cannot hide those that we look for */
    MORE_BUDGET = 12 << 20,
    TAIL_SIZE = 200,
};

struct names_block {
    struct names_block *next;
    size_t used;
    char data[];
};

size_t name_copy(char *out, size_t size, struct wire bytes)
{
    const size_t length = MIN(wire_size(bytes), size - 1);

    for (size_t i = 0; i < length; i++)
        out[i] = bytes.at[i] ? (char)bytes.at[i] : '?';
    out[length] = '\0';
    text_mend(out);
    return length;
}

int name_read(struct window *window, struct extent text, char *out, size_t size, struct error *error)
{
    struct wire bytes = {0};

    if (text.at < text.end && window_view(window, text, size, &bytes, error) < 0)
        return -1;
    name_copy(out, size, bytes);
    return 0;
}

uint64_t name_shorten(char out[NAME_SIZE], struct wire bytes)
{
    if (name_copy(out, NAME_SIZE, bytes) < wire_size(bytes)) {
        char *tail = mempcpy(out + NAME_SIZE - TAIL_SIZE - 4, "...", 3);

        name_copy(tail, TAIL_SIZE + 1, (struct wire){bytes.end - TAIL_SIZE, bytes.end});
        text_mend(out);
    }
    return hash_bytes(0, bytes.at, wire_size(bytes));
}

bool names_have_room(const struct names *names)
{
    return names->spent_on_more < MORE_BUDGET / 2;
}

static char *take_room(struct names *names, size_t size)
{
    struct names_block *block = names->blocks;

    if (!block || block->used + size > BLOCK_SIZE) {
        block = memory_resize(NULL, 1, sizeof *block + BLOCK_SIZE);
        block->next = names->blocks;
        block->used = 0;
        names->blocks = block;
    }
    block->used += size;
    return block->data + block->used - size;
}

void names_add(struct names *names, struct name name, const struct buffer *more)
{
    const char *text = name.text;
    const size_t length = strlen(text);
    const size_t more_size = more->size <= UINT16_MAX && names->spent_on_more < MORE_BUDGET ? more->size : 0;

    if (names->spent >= BUDGET + (name.role <= ROLE_RUNTIME ? 0 : ROLE_RESERVE)) {
        names->overflowed = true;
        return;
    }

    const bool is_plain = !text_has_control(text) && !strpbrk(text, "\"\\");
    char *room = take_room(names, length + 1 + more_size);

    memcpy(room, text, length + 1);
    if (more_size > 0)
        memcpy(room + length + 1, more->data, more_size);
    APPEND(names->all, names->count) =
        (struct name){name.id, name.hash, room, (uint16_t)length, (uint16_t)more_size, name.role, is_plain};
    names->spent += sizeof(struct name) + length + 1;
    names->spent_on_more += more_size;
}

static int by_id(const void *a, const void *b)
{
    return ORDER(((const struct name *)a)->id, ((const struct name *)b)->id);
}

void names_seal(struct names *names)
{
    static const char unnamed[] = "(unnamed)";

    SORT(names->all, names->count, by_id);
    names->unknown = (struct name){.text = unnamed, .length = sizeof unnamed - 1};
}

struct name *names_search(struct names *names, uint64_t id)
{
    const struct name key = {.id = id};
    struct name *found = names->count > 0 ? bsearch(&key, names->all, names->count, sizeof key, by_id) : NULL;

    return found ? found : &names->unknown;
}

void names_clear(struct names *names)
{
    for (struct names_block *block = names->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(names->all);
    *names = (struct names){0};
}
