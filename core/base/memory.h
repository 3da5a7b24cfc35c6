/* Allocation, and cleanup attached at declaration.
 *
 * These functions, and jansson through them, never return NULL: a half-built record is worse than a
 * late one. They wait out a shortage, and end the process if it lasts, which the database survives.
 * Code whose appetite follows its input sets a limit of its own. */
#pragma once

#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))

#define AUTO(destroy) __attribute__((cleanup(destroy)))
#define AUTO_FREE AUTO(memory_release)
#define AUTO_CLOSE AUTO(descriptor_release)

/* Moves a pointer out of a variable, so that its cleanup leaves it alone. */
#define TAKE(variable)                            \
    __extension__({                               \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL;                        \
        taken_;                                   \
    })

#define NEW(type) ((type *)memory_new(1, sizeof(type)))

/* Call once, before any thread starts. */
void memory_init(void);

/* Zeroed room for count items. Release it with free(). */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));

/* Gives freed pages back to the system. It is worth its time after handling MEMORY_TRIM_BYTES. */
#define MEMORY_TRIM_BYTES (4 << 20)
void memory_trim(void);

void memory_release(void *variable);
void descriptor_release(const int *descriptor);
