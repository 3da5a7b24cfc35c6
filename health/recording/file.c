#include "health/recording/file.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

#include "core/base/text.h"

#define HEADING "pathprof recording "
#define FIRST_LINE HEADING "1\n"

#define MOST_FILE_BYTES (INT64_C(256) << 20)
#define MOST_TEXT_BYTES (INT64_C(1) << 30) /* a month of one host */

enum {
    PIECE_BYTES = 1 << 20 /* far more than a line */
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
                     "%s is too large: a recording has at most %s, and %s unpacked", path, "256 MiB",
                     "1 GiB");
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
    if (text_equal(line, FIRST_LINE))
        return 0;
    if (text_starts(line, HEADING) && text_ends(line, "\n"))
        return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT, "Upgrade pathprof.",
                         "%s is a recording of a newer release", path);
    return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT, "pathprof run --record FILE makes one.",
                     "%s does not begin as a recording does", path);
}

/* What follows a piece's last newline moves to the front, for the next to complete. */
static int read_lines(gzFile file, const char *path, struct recording *recording, struct error *error)
{
    AUTO_FREE char *piece = memory_new(PIECE_BYTES + 1, 1);
    size_t held = 0;
    int64_t total = 0;

    for (int size; (size = gzread(file, piece + held, (unsigned)(PIECE_BYTES - held))) > 0;) {
        char *end = memrchr(piece, '\n', held += (size_t)size);

        if ((total += size) > MOST_TEXT_BYTES)
            return fail_too_large(path, error);
        if (memchr(piece, '\0', held) || (!end && held == PIECE_BYTES))
            return fail_damaged(path, "it holds something other than lines of text", error);
        if (!end)
            continue;
        *end++ = '\0';
        recording_add(recording, piece);
        held -= (size_t)(end - piece);
        memmove(piece, end, held);
    }
    return 0;
}

int recording_read(const char *path, struct recording **out, struct error *error)
{
    AUTO(close_file) gzFile file = gzopen(path, "rbe");
    struct stat status;
    int code;

    if (!file)
        return FAIL(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_STORAGE, "cannot read %s: %s", path,
                    strerror(errno));
    if (stat(path, &status) == 0 && status.st_size > MOST_FILE_BYTES)
        return fail_too_large(path, error);

    AUTO_RECORDING struct recording *recording = recording_new();

    if (check_first_line(file, path, error) < 0 || read_lines(file, path, recording, error) < 0)
        return -1;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return FAIL(error, ERROR_STORAGE, "cannot read %s: %s", path, strerror(errno));
    if (code != Z_OK && code != Z_BUF_ERROR)
        return fail_damaged(path, "its compressed data does not match its checksum", error);
    if (code == Z_BUF_ERROR)
        recording->ended_ms = 0;
    if (!recording->began_ms)
        return fail_damaged(path, "it ends before its first fact", error);
    *out = TAKE(recording);
    return 0;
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
    recording_write(*out, FIRST_LINE);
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
