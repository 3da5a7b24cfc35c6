/* Strings that are kept once each, so that equal ones have equal addresses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. */
struct texts {
    struct kept_text *all;
    size_t spent;
};

/* NULL for NULL and for "", and for a new text once 12 MB are kept. */
const char *texts_keep(struct texts *texts, const char *text);
void texts_clear(struct texts *texts);

/* A quick 64-bit hash. Digests store it, so it must not change. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

/* NULL hashes as "" does. */
uint64_t hash_text(uint64_t seed, const char *text);
