/* Each piece is deflated by itself and ends on a whole byte, so pieces joined end to end are one deflate
 * stream. A gzip member for each would be simpler, but browsers refuse all after the first.
 *
 * A piece belongs to its thread from gzip_add_piece() until it is joined. */
#include "analysis/export/gzip.h"

#include <endian.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "core/base/memory.h"
#include "core/base/text.h"

enum {
    PIECES = 3,
    RAW_DEFLATE = -15, /* the largest window, and no header or trailer */
    FLUSH_BYTES = 16,  /* what a flush may add to deflateBound() */
};

/* RFC 1952: deflate, no name, no time, the fastest level, Unix. */
static const uint8_t header[] = {0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 4, 3};

struct piece {
    struct buffer text, packed;
    bool is_last, has_thread;
    pthread_t thread;
    z_stream stream;
    uLong crc;
};

struct gzip {
    struct piece pieces[PIECES]; /* a ring */
    size_t added, drained;       /* counts of pieces */
    size_t offset;               /* how much of the oldest has been read */
    bool complete;
    uLong crc, text_size; /* of the pieces that reading has reached */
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

int gzip_new(struct gzip **out, struct error *error)
{
    struct gzip *gzip = NEW(struct gzip);

    for (struct piece *piece = gzip->pieces; piece < gzip->pieces + PIECES; piece++) {
        piece->stream = (z_stream){.zalloc = allocate, .zfree = release};
        if (deflateInit2(&piece->stream, Z_BEST_SPEED, Z_DEFLATED, RAW_DEFLATE, 8, Z_DEFAULT_STRATEGY) !=
            Z_OK) {
            gzip_free(gzip);
            return FAIL(error, ERROR_STORAGE, "zlib %s cannot write gzip", zlibVersion());
        }
    }
    *out = gzip;
    return 0;
}

static void *compress_piece(void *context)
{
    struct piece *piece = context;
    z_stream *stream = &piece->stream;

    deflateReset(stream);
    stream->next_in = (Bytef *)piece->text.data;
    stream->avail_in = (uInt)piece->text.size;
    stream->avail_out = (uInt)deflateBound(stream, piece->text.size) + FLUSH_BYTES;
    stream->next_out = (Bytef *)buffer_extend(&piece->packed, stream->avail_out);
    piece->crc = crc32(0, stream->next_in, stream->avail_in);
    deflate(stream, piece->is_last ? Z_FINISH : Z_SYNC_FLUSH);
    piece->packed.size -= stream->avail_out;
    return NULL;
}

static void join(struct piece *piece)
{
    if (piece->has_thread)
        pthread_join(piece->thread, NULL);
    piece->has_thread = false;
}

bool gzip_wants_piece(const struct gzip *gzip)
{
    return !gzip->complete && gzip->added - gzip->drained < PIECES;
}

void gzip_add_piece(struct gzip *gzip, const char *text, size_t size, bool is_last)
{
    struct piece *piece = &gzip->pieces[gzip->added % PIECES];

    piece->text.size = piece->packed.size = 0;
    buffer_add(&piece->text, text, size);
    if (gzip->added++ == 0)
        buffer_add(&piece->packed, header, sizeof header);
    gzip->complete = piece->is_last = is_last;
    piece->has_thread = !is_last && pthread_create(&piece->thread, NULL, compress_piece, piece) == 0;
    if (!piece->has_thread)
        compress_piece(piece);
}

static void collect(struct gzip *gzip, struct piece *piece)
{
    join(piece);
    gzip->crc = crc32_combine(gzip->crc, piece->crc, (z_off_t)piece->text.size);
    gzip->text_size += piece->text.size;
    if (piece->is_last) {
        const uint32_t trailer[] = {htole32((uint32_t)gzip->crc), htole32((uint32_t)gzip->text_size)};

        buffer_add(&piece->packed, trailer, sizeof trailer);
    }
}

size_t gzip_read(struct gzip *gzip, void *out, size_t size)
{
    struct piece *piece = &gzip->pieces[gzip->drained % PIECES];

    if (gzip->drained == gzip->added || size == 0)
        return 0;
    if (gzip->offset == 0)
        collect(gzip, piece);
    size = MIN(size, piece->packed.size - gzip->offset);
    memcpy(out, piece->packed.data + gzip->offset, size);
    gzip->offset += size;
    if (gzip->offset == piece->packed.size) {
        gzip->offset = 0;
        gzip->drained++;
    }
    return size;
}

void gzip_free(struct gzip *gzip)
{
    if (!gzip)
        return;
    for (struct piece *piece = gzip->pieces; piece < gzip->pieces + PIECES; piece++) {
        join(piece);
        deflateEnd(&piece->stream);
        buffer_clear(&piece->text);
        buffer_clear(&piece->packed);
    }
    free(gzip);
}
