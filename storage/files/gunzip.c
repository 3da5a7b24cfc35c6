#include "storage/files/gunzip.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>

enum {
    BLOCK_BYTES = 64 << 10,
    GZIP_ONLY = 16 + MAX_WBITS,
};

struct gunzip {
    struct stream source;
    bool after_member;
    z_stream zlib;
    Bytef block[BLOCK_BYTES];
};

static ssize_t read_input(void *context, void *out, size_t size, struct error *error)
{
    struct input_cursor *cursor = context;

    size = MIN(size, cursor->input->size - cursor->offset);
    if (size > 0 && cursor->input->read(cursor->input, cursor->offset, out, size, error) < 0)
        return -1;
    cursor->offset += size;
    return (ssize_t)size;
}

struct stream stream_of_input(struct input_cursor *cursor)
{
    return (struct stream){read_input, cursor};
}

static void *allocate(void *context, uInt count, uInt size)
{
    (void)context;
    return memory_new(count, size);
}

struct gunzip *gunzip_new(struct stream source)
{
    struct gunzip *gunzip = NEW(struct gunzip);

    gunzip->source = source;
    gunzip->zlib.zalloc = allocate;
    inflateInit2(&gunzip->zlib, GZIP_ONLY);
    return gunzip;
}

void gunzip_release(struct gunzip **gunzip)
{
    if (*gunzip)
        inflateEnd(&(*gunzip)->zlib);
    free(*gunzip);
}

/* Afterwards zlib has no bytes at hand only if the source has ended. */
static int fill(struct gunzip *gunzip, struct error *error)
{
    z_stream *zlib = &gunzip->zlib;

    if (zlib->avail_in > 0)
        return 0;

    const ssize_t size = gunzip->source.read(gunzip->source.context, gunzip->block, BLOCK_BYTES, error);

    zlib->next_in = gunzip->block;
    zlib->avail_in = (uInt)MAX(size, 0);
    return size < 0 ? -1 : 0;
}

/* Zeros may follow a member, since tar pads what it writes to a pipe. Anything else must be another member.
 */
static int inflate_some(struct gunzip *gunzip, struct error *error)
{
    z_stream *zlib = &gunzip->zlib;

    if (gunzip->after_member && *zlib->next_in == 0) {
        zlib->next_in++;
        zlib->avail_in--;
        return 0;
    }
    if (gunzip->after_member)
        inflateReset(zlib);

    const int status = inflate(zlib, Z_NO_FLUSH);

    gunzip->after_member = status == Z_STREAM_END;
    if (status == Z_OK || status == Z_STREAM_END)
        return 0;
    return FAIL_HINT(error, ERROR_CORRUPT_TRACE, "Copy or pack it again.", "its gzip data is damaged: %s",
                     zlib->msg ? zlib->msg : "it is cut short");
}

static ssize_t read_plain(void *context, void *out, size_t size, struct error *error)
{
    struct gunzip *gunzip = context;
    z_stream *zlib = &gunzip->zlib;

    size = MIN(size, INT_MAX);
    zlib->next_out = out;
    zlib->avail_out = (uInt)size;
    while (zlib->avail_out == size) {
        if (fill(gunzip, error) < 0)
            return -1;
        if (gunzip->after_member && zlib->avail_in == 0)
            break;
        if (inflate_some(gunzip, error) < 0)
            return -1;
    }
    return (ssize_t)(size - zlib->avail_out);
}

struct stream gunzip_stream(struct gunzip *gunzip)
{
    return (struct stream){read_plain, gunzip};
}
