#include "analysis/xspace/texts.h"

#include <endian.h>

#include "core/base/table.h"

#define BUDGET (12 << 20)

struct kept_text {
    UT_hash_handle hh;
    char text[];
};

const char *texts_keep(struct texts *texts, const char *text)
{
    const size_t length = text ? strlen(text) : 0;
    struct kept_text *kept;

    if (length == 0)
        return NULL;
    HASH_FIND(hh, texts->all, text, length, kept);
    if (kept || texts->spent >= BUDGET)
        return kept ? kept->text : NULL;
    kept = memory_new(1, sizeof *kept + length + 1);
    memcpy(kept->text, text, length + 1);
    HASH_ADD_KEYPTR(hh, texts->all, kept->text, length, kept);
    texts->spent += sizeof *kept + length + 1;
    return kept->text;
}

void texts_clear(struct texts *texts)
{
    TABLE_FREE(texts->all);
    texts->spent = 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 29;
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = mix(seed, size + 1), word;

    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, le64toh(word));
    }
    word = 0;
    if (size > 0)
        memcpy(&word, at, size);
    return mix(mix(hash, le64toh(word)), 0);
}

uint64_t hash_text(uint64_t seed, const char *text)
{
    return hash_bytes(seed, text, text ? strlen(text) : 0);
}
