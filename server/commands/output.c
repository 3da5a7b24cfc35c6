#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/commands/commands.h"

/* Puts up to size bytes in out. Returns their number, 0 at the end, or -1. */
struct source {
    ssize_t (*read)(void *context, void *out, size_t size, struct error *error);
    void *context;
};

static int fail_to_write(const char *output, struct error *error)
{
    return FAIL_HINT(error, ERROR_STORAGE, "Check that the folder exists, is yours to write, and has room.",
                     "cannot write %s: %s", output, strerror(errno));
}

static int write_stream(struct source source, FILE *stream, const char *output, struct error *error)
{
    char chunk[256 << 10];
    ssize_t size;

    while ((size = source.read(source.context, chunk, sizeof chunk, error)) > 0)
        if (fwrite(chunk, (size_t)size, 1, stream) != 1 || fflush(stream) != 0)
            return fail_to_write(output, error);
    return (int)size;
}

static int write_path(struct source source, const char *path, const char *mode, const char *output,
                      struct error *error)
{
    FILE *stream = fopen(path, mode);

    if (!stream)
        return fail_to_write(output, error);

    const int result = write_stream(source, stream, output, error);

    return fclose(stream) != 0 && result == 0 ? fail_to_write(output, error) : result;
}

static int write_output(struct source source, const char *output, struct error *error)
{
    AUTO_FREE char *partial = text_format("%s.%d.part", output, (int)getpid());
    struct stat status;

    if (text_equal(output, "-"))
        return write_stream(source, stdout, "standard output", error);
    /* Renaming onto a link or a device, such as /dev/stdout, would replace it. */
    if (lstat(output, &status) == 0 && !S_ISREG(status.st_mode))
        return write_path(source, output, "we", output, error);

    int result = write_path(source, partial, "wxe", output, error);

    if (result == 0 && rename(partial, output) < 0)
        result = fail_to_write(output, error);
    if (result < 0)
        unlink(partial);
    return result;
}

static ssize_t read_descriptor(void *context, void *out, size_t size, struct error *error)
{
    const ssize_t got = read(*(int *)context, out, size);

    return got < 0 ? FAIL(error, ERROR_STORAGE, "cannot read back what was written: %s", strerror(errno))
                   : got;
}

int output_copy(const char *path, const char *output, struct error *error)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    return write_output((struct source){read_descriptor, &descriptor}, output, error);
}

int output_check(const char *output, struct error *error)
{
    AUTO_FREE char *copy = text_copy(output), *folder = text_format("%s/", dirname(copy));
    struct stat status;

    if (text_equal(output, "-"))
        return 0;
    if (text_ends(output, "/") || (stat(output, &status) == 0 && S_ISDIR(status.st_mode))) {
        errno = EISDIR;
        return fail_to_write(output, error);
    }

    const bool in_place =
        lstat(output, &status) == 0 && !S_ISREG(status.st_mode) && access(output, F_OK) == 0;

    return (in_place ? access(output, W_OK) : access(folder, W_OK | X_OK)) < 0 ? fail_to_write(output, error)
                                                                               : 0;
}

static ssize_t read_text(void *context, void *out, size_t size, struct error *error)
{
    const char **rest = context;
    const size_t length = strnlen(*rest, size);

    (void)error;
    memcpy(out, *rest, length);
    *rest += length;
    return (ssize_t)length;
}

int output_text(const char *text, const char *output, struct error *error)
{
    return write_output((struct source){read_text, &text}, output, error);
}

static ssize_t read_export(void *context, void *out, size_t size, struct error *error)
{
    return perfetto_read(context, out, size, error);
}

int output_perfetto(struct trace_paths *paths, const char *output, struct error *error)
{
    struct perfetto *perfetto;
    json_auto_t *digest = NULL;

    /* Finding out which files are damaged takes a reading of all, so it is done only when one is. */
    if (perfetto_new(&paths->files, &perfetto, error) < 0 &&
        (paths->files.count == 1 || trace_paths_read(paths, &digest, error) < 0 ||
         perfetto_new(&paths->files, &perfetto, error) < 0))
        return -1;

    const int result = write_output((struct source){read_export, perfetto}, output, error);

    perfetto_free(perfetto);
    return result;
}

int output_flush(struct error *error)
{
    return fflush(stdout) != 0 || ferror(stdout) ? fail_to_write("standard output", error) : 0;
}
