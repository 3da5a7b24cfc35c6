/* Two containers: arrays that grow, and uthash maps whose key is a member named key. */
#pragma once

#include <stdlib.h>

#include "core/base/map.h"

/* Makes room for one more item. An array has room for a power of two, so it needs no capacity.
 * Only an empty one is NULL, but the analyser must be shown that. */
static inline void *array_grown(void *items, size_t count, size_t size)
{
    return items && count & (count - 1) ? items : memory_resize(items, count ? 2 * count : 1, size);
}

/* The new last item of an array, to assign to. */
#define APPEND(items, count) \
    (*((items) = array_grown(items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++]))

#define TABLE_FIND(table, wanted, found) HASH_FIND(hh, table, wanted, sizeof((table)->key), found)
#define TABLE_ADD(table, entry) HASH_ADD(hh, table, key, sizeof((entry)->key), entry)

/* Frees a map and its entries. */
#define TABLE_FREE(table)                          \
    do {                                           \
        __typeof__(table) entry_ = (table), next_; \
                                                   \
        HASH_CLEAR(hh, table);                     \
        for (; entry_; entry_ = next_) {           \
            next_ = entry_->hh.next;               \
            free(entry_);                          \
        }                                          \
    } while (0)

/* For a comparison function: negative, 0 or positive. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* qsort(), which also takes an empty array that is NULL. */
#define SORT(items, count, compare) \
    ((count) > 1 ? qsort(items, count, sizeof(__typeof__(*(items))), compare) : (void)0)
