#include "analysis/export/gzip.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/base/memory.h"

struct gzip {
    struct isal_zstream stream;
    uint8_t room[ISAL_DEF_LVL1_DEFAULT];
};

struct gzip *gzip_new(void)
{
    struct gzip *gzip = NEW(struct gzip);

    isal_deflate_init(&gzip->stream);
    gzip->stream.gzip_flag = IGZIP_GZIP;
    gzip->stream.level = 1;
    gzip->stream.level_buf = gzip->room;
    gzip->stream.level_buf_size = sizeof gzip->room;
    return gzip;
}

void gzip_free(struct gzip *gzip)
{
    free(gzip);
}

bool gzip_wants_piece(const struct gzip *gzip)
{
    return gzip->stream.avail_in == 0 && !gzip->stream.end_of_stream;
}

void gzip_add_piece(struct gzip *gzip, const char *text, size_t size, bool is_last)
{
    gzip->stream.next_in = (uint8_t *)text;
    gzip->stream.avail_in = (uint32_t)size;
    gzip->stream.end_of_stream = is_last;
}

/* isal_deflate() fails only for settings other than the above. */
size_t gzip_read(struct gzip *gzip, void *out, size_t size)
{
    struct isal_zstream *stream = &gzip->stream;

    stream->next_out = out;
    stream->avail_out = (uint32_t)MIN(size, UINT32_MAX);
    while (stream->avail_out > 0 && !gzip_wants_piece(gzip) && stream->internal_state.state != ZSTATE_END)
        isal_deflate(stream);
    return (size_t)(stream->next_out - (uint8_t *)out);
}
