#include "core/base/memory.h"

#include <jansson.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 5000
};

static _Noreturn void give_up(void)
{
    static const char message[] = "pathprof: out of memory: raise the memory limit; no record is lost\n";

    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        give_up();
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms++) {
        void *resized = realloc(block, bytes ? bytes : 1);

        if (resized)
            return resized;
        usleep(1000);
    }
    give_up();
}

void *memory_new(size_t count, size_t size)
{
    return memset(memory_resize(NULL, count, size), 0, count * size);
}

static void *allocate_json(size_t size)
{
    return memory_resize(NULL, 1, size);
}

void memory_init(void)
{
    /* With an arena for each thread, a burst on each would stay resident. */
    mallopt(M_ARENA_MAX, 2);
    /* Left to itself this limit rises, and large arrays then grow in the heap and leave holes there. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    /* Small blocks that one thread frees for another would pile up, to be merged at each large request. */
    mallopt(M_MXFAST, 0);
    json_set_alloc_funcs(allocate_json, free);
    json_object_seed(0);
}

void memory_trim(void)
{
    malloc_trim(0);
}

void memory_release(void *variable)
{
    free(*(void **)variable);
}

void descriptor_release(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}
