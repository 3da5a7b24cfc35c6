#include "tests/support/gunzip_export.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "core/base/text.h"

static json_t *gunzip_json(const struct buffer *packed)
{
    AUTO_BUFFER struct buffer text = {0};
    z_stream stream = {.next_in = (Bytef *)packed->data, .avail_in = (uInt)packed->size};
    json_error_t problem;
    Bytef chunk[16384];
    int status = inflateInit2(&stream, 15 + 16);

    while (status == Z_OK) {
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_add(&text, chunk, sizeof chunk - stream.avail_out);
    }
    inflateEnd(&stream);

    json_t *json = json_loadb(text.data, text.size, 0, &problem);

    if (status != Z_STREAM_END || stream.avail_in > 0 || !json) {
        fprintf(stderr, "the export is not gzipped JSON: zlib says %d, jansson \"%s\"\n", status,
                problem.text);
        abort();
    }
    return json;
}

json_t *gunzip_export(const struct xplane_files *files, size_t read_size, struct error *error)
{
    AUTO_BUFFER struct buffer packed = {0};
    AUTO_FREE char *chunk = memory_new(read_size, 1);
    struct perfetto *perfetto;
    ssize_t size;

    if (perfetto_new(files, &perfetto, error) < 0)
        return NULL;
    while ((size = perfetto_read(perfetto, chunk, read_size, error)) > 0)
        buffer_add(&packed, chunk, (size_t)size);
    perfetto_free(perfetto);
    return size == 0 ? gunzip_json(&packed) : NULL;
}
