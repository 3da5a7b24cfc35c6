#include "health/recording/file.h"

#include <errno.h>
#include <sys/stat.h>
#define ZLIB_CONST
#include <zlib.h>

#include "core/base/clock.h"
#include "core/base/text.h"

#define HEADING "pathprof recording "
#define MOST_TEXT_BYTES (INT64_C(1) << 30) /* a month of one host */

enum {
    PIECE_BYTES = 1 << 20, /* far more than a line */
    GZIP_BITS = 16 + MAX_WBITS,
};

static void close_file(gzFile *file)
{
    if (*file)
        gzclose(*file);
}

bool recording_is_file(const char *path)
{
    struct stat status;
    char start[sizeof HEADING] = "";

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || text_ends(path, RECORDING_SUFFIX))
        return text_ends(path, RECORDING_SUFFIX);

    AUTO(close_file) gzFile file = gzopen(path, "rbe");

    return file && gzread(file, start, sizeof start - 1) > 0 && text_equal(start, HEADING);
}

static int fail_too_large(const char *path, struct error *error)
{
    return FAIL_HINT(error, ERROR_TOO_LARGE, "Record a shorter run.",
                     "%s is too large: a recording has at most 256 MiB, 1 GiB unpacked, and %d attempts",
                     path, RECORDING_MOST_ATTEMPTS);
}

static int fail_damaged(const char *path, const char *why, struct error *error)
{
    return FAIL_HINT(error, ERROR_CORRUPT_TRACE, "Copy it again from where it was recorded.",
                     "%s is damaged: %s", path, why);
}

static int check_first_line(gzFile file, const char *path, struct error *error)
{
    char line[64] = "";

    gzgets(file, line, sizeof line);
    if (text_equal(line, RECORDING_FIRST_LINE))
        return 0;
    if (text_starts(line, HEADING) && text_ends(line, "\n"))
        return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT, "Upgrade pathprof.",
                         "%s is a recording of a newer release", path);
    return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT, "pathprof run --record FILE makes one.",
                     "%s does not begin as a recording does", path);
}

struct reading {
    attempt_taker *take;
    void *context;
    struct recording *attempt;
    size_t count;
};

static void reading_clear(struct reading *reading)
{
    recording_release(&reading->attempt);
}

/* A `run` line that follows an attempt's hosts begins the next. */
static void add_lines(struct reading *reading, char *lines)
{
    for (char *next; lines && reading->count < RECORDING_MOST_ATTEMPTS; lines = next) {
        if ((next = strstr(lines, "\nrun\t")))
            *next++ = '\0';
        if (text_starts(lines, "run\t") && reading->attempt->host_count > 0) {
            reading->take(reading->context, reading->attempt);
            reading->count++;
            recording_release(&reading->attempt);
            reading->attempt = recording_new();
        }
        recording_add(reading->attempt, lines);
    }
}

/* What follows a piece's last newline moves to the front, for the next to complete. */
static int read_lines(gzFile file, const char *name, struct reading *reading, struct error *error)
{
    AUTO_FREE char *piece = memory_new(PIECE_BYTES + 1, 1);
    size_t held = 0;
    int64_t total = 0;

    for (int size; (size = gzread(file, piece + held, (unsigned)(PIECE_BYTES - held))) > 0;) {
        char *end = memrchr(piece, '\n', held += (size_t)size);

        if (memchr(piece, '\0', held) || (!end && held == PIECE_BYTES))
            return fail_damaged(name, "it holds something other than lines of text", error);
        if (!end)
            continue;
        *end++ = '\0';
        add_lines(reading, piece);
        if ((total += size) > MOST_TEXT_BYTES || reading->count == RECORDING_MOST_ATTEMPTS)
            return fail_too_large(name, error);
        held -= (size_t)(end - piece);
        memmove(piece, end, held);
    }
    return 0;
}

int recording_read(const char *path, const char *name, attempt_taker *take, void *context,
                   struct error *error)
{
    AUTO(close_file) gzFile file = gzopen(path, "rbe");
    struct stat status;
    int code;

    if (!file)
        return FAIL(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_STORAGE, "cannot read %s: %s", name,
                    strerror(errno));
    if (stat(path, &status) == 0 && status.st_size > RECORDING_MOST_BYTES)
        return fail_too_large(name, error);

    AUTO(reading_clear) struct reading reading = {take, context, recording_new()};

    if (check_first_line(file, name, error) < 0 || read_lines(file, name, &reading, error) < 0)
        return -1;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return FAIL(error, ERROR_STORAGE, "cannot read %s: %s", name, strerror(errno));
    if (code != Z_OK && code != Z_BUF_ERROR)
        return fail_damaged(name, "its compressed data does not match its checksum", error);
    if (!reading.attempt->began_ms && reading.count == 0)
        return fail_damaged(name, "it ends before its first fact", error);
    if (reading.attempt->began_ms)
        take(context, reading.attempt);
    return code == Z_BUF_ERROR || !reading.attempt->ended_ms;
}

bool recording_is_packed(const void *piece, size_t size)
{
    return size > 2 && memcmp(piece, "\x1f\x8b", 2) == 0;
}

void recording_add_piece(struct recording *recording, const void *data, size_t size)
{
    z_stream stream = {data, (uInt)size};
    AUTO_BUFFER struct buffer lines = {0};

    if (!recording_is_packed(data, size)) {
        buffer_add(&lines, data, size);
    } else if (inflateInit2(&stream, GZIP_BITS) == Z_OK) {
        do {
            stream.next_out = (Bytef *)buffer_extend(&lines, stream.avail_out = PIECE_BYTES);
        } while (inflate(&stream, Z_NO_FLUSH) == Z_OK && stream.avail_out == 0);
        lines.data[stream.total_out] = '\0';
        inflateEnd(&stream);
    }
    recording_add(recording, lines.data);
}

void recording_pack(const void *lines, size_t size, struct buffer *out)
{
    z_stream stream = {lines, (uInt)size};

    /* Only a shortage of memory makes it fail. */
    while (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        clock_sleep_ms(100);
    stream.next_out = (Bytef *)buffer_extend(out, stream.avail_out = (uInt)deflateBound(&stream, size));
    deflate(&stream, Z_FINISH);
    out->size -= stream.avail_out;
    deflateEnd(&stream);
}

struct recording_writer {
    gzFile file;
    char *path;
    int failure; /* the first errno */
};

int recording_writer_new(const char *path, struct recording_writer **out, struct error *error)
{
    gzFile file = gzopen(path, "wbe");

    if (!file)
        return FAIL(error, ERROR_STORAGE, "cannot write %s: %s", path, strerror(errno));
    *out = NEW(struct recording_writer);
    **out = (struct recording_writer){file, text_copy(path)};
    recording_write(*out, RECORDING_FIRST_LINE);
    return 0;
}

void recording_write(struct recording_writer *writer, const char *lines)
{
    if (!writer->failure && gzputs(writer->file, lines) < 0)
        writer->failure = errno ? errno : EIO;
}

int recording_writer_close(struct recording_writer *writer, struct error *error)
{
    if (!writer)
        return 0;

    const int closed = gzclose(writer->file), failure = writer->failure ? writer->failure
                                                        : closed        ? errno
                                                                        : 0;
    const int result =
        failure ? FAIL(error, ERROR_STORAGE, "cannot write %s: %s", writer->path, strerror(failure)) : 0;

    free(writer->path);
    free(writer);
    return result;
}
