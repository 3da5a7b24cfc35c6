/* The names that a plane gives to the ids of its events, or of its stats. */
#pragma once

#include "analysis/xspace/roles.h"
#include "analysis/xspace/window.h"
#include "core/base/text.h"

/* Room for a name. A longer one loses its middle. */
#define NAME_SIZE 512

struct name {
    uint64_t id;
    uint64_t hash;      /* of the full name, which the text may be a short form of */
    const char *text;   /* valid UTF-8 */
    uint16_t length;    /* of the text */
    uint16_t more_size; /* of the bytes that follow the text's NUL */
    uint32_t role : 7;
    uint32_t is_plain : 1; /* the text can go between quotes as it is */
    uint32_t note : 24;    /* this and the next are 0 at first, and for whoever walks the plane */
    uint32_t label;
};

/* Starts as {0}: add every name, seal it, then find. Its memory is bounded. */
struct names {
    struct name *all;
    size_t count;
    struct name unknown;
    struct names_block *blocks;
    size_t spent, spent_on_more;
    bool overflowed; /* some names did not fit */
};

/* Copies bytes from a file to a string of valid UTF-8, cut to fit. Returns its length. */
size_t name_copy(char *out, size_t size, struct wire bytes);

/* The same, from a stretch of an input. */
int name_read(struct window *window, struct extent text, char *out, size_t size, struct error *error);

/* Copies a name and keeps both its ends, since kernels' names differ at either. Returns its hash. */
uint64_t name_shorten(char out[NAME_SIZE], struct wire bytes);

/* Copies the name's id, hash, text and role. The extra bytes are kept only while there is room to spare. */
void names_add(struct names *names, struct name name, const struct buffer *more);

/* Whether under half of the room for extra bytes is spent. After that the caller should keep only short
 * fields, so that long ones do not crowd them out. */
bool names_have_room(const struct names *names);
void names_seal(struct names *names);
void names_clear(struct names *names);

struct name *names_search(struct names *names, uint64_t id) __attribute__((returns_nonnull));

/* An id without a name gives "(unnamed)". */
WIRE_INLINE struct name *names_find(struct names *names, uint64_t id)
{
    /* Writers number names from 1 without gaps, so an id is nearly always a place. */
    if (id - 1 < names->count && names->all[id - 1].id == id)
        return &names->all[id - 1];
    return names_search(names, id);
}

static inline struct wire name_more(const struct name *name)
{
    const uint8_t *more = (const uint8_t *)name->text + name->length + 1;

    return (struct wire){more, more + name->more_size};
}
