#include "analysis/packer.h"

#include <stdlib.h>

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    MEMORY_LEVEL = 8,
};

static void *allocate(void *unused, uInt count, uInt size)
{
    (void)unused;
    return memory_new(count, size);
}

static void release(void *unused, void *block)
{
    (void)unused;
    free(block);
}

int packer_init(struct packer *packer, struct error *error)
{
    *packer = (struct packer){.gzip = {.zalloc = allocate, .zfree = release}};
    if (deflateInit2(&packer->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return FAIL(error, ERROR_STORAGE, "zlib %s cannot write gzip", zlibVersion());
    return 0;
}

static void *pack(void *argument)
{
    struct packer *packer = argument;
    z_stream *gzip = &packer->gzip;
    Bytef chunk[16 << 10];

    packer->packed.size = 0;
    gzip->next_in = (Bytef *)packer->text.data;
    gzip->avail_in = (uInt)packer->text.size;
    do {
        gzip->next_out = chunk;
        gzip->avail_out = sizeof chunk;
        deflate(gzip, packer->is_last ? Z_FINISH : Z_NO_FLUSH);
        buffer_add(&packer->packed, chunk, sizeof chunk - gzip->avail_out);
    } while (gzip->avail_out == 0);
    packer->text.size = 0;
    return NULL;
}

void packer_start(struct packer *packer, bool is_last)
{
    packer->is_last = is_last;
    packer->has_thread = !is_last && pthread_create(&packer->thread, NULL, pack, packer) == 0;
}

void packer_wait(struct packer *packer)
{
    if (packer->has_thread)
        pthread_join(packer->thread, NULL);
    else
        pack(packer);
}

void packer_clear(struct packer *packer)
{
    deflateEnd(&packer->gzip);
    buffer_clear(&packer->text);
    buffer_clear(&packer->packed);
}
