#include "storage/files/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"
#include "storage/files/archive.h"
#include "storage/files/gunzip.h"
#include "storage/files/room.h"

enum {
    BLOCK_BYTES = 256 << 10
};

struct spool {
    char *path; /* that it had */
    int file;
    struct error failure;
};

const char *spool_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/tmp";
}

static void note_failure(struct spool *spool)
{
    error_set(&spool->failure, ERROR_STORAGE, "cannot write %s: %s", spool->path, strerror(errno));
    error_hint(&spool->failure, "Set TMPDIR to a folder with room for the trace.");
}

struct spool *spool_new(void)
{
    struct spool *spool = NEW(struct spool);

    spool->path = text_format("%s/pathprof-XXXXXX", spool_folder());
    spool->file = mkostemp(spool->path, O_CLOEXEC);
    if (spool->file < 0 || unlink(spool->path) < 0)
        note_failure(spool);
    return spool;
}

void spool_release(struct spool **spool)
{
    descriptor_release(&(*spool)->file);
    free((*spool)->path);
    free(*spool);
}

void spool_write(struct spool *spool, uint64_t offset, const void *data, size_t size)
{
    if (spool->failure.code || room_check_file(spool->file, spool->path, size, &spool->failure) < 0)
        return;
    errno = ENOSPC; /* which is why a write comes short */
    if (pwrite(spool->file, data, size, (off_t)offset) != (ssize_t)size)
        note_failure(spool);
}

static int into_input(struct spool *spool, struct input **out, struct error *error)
{
    const int file = spool->file;

    if (spool->failure.code) {
        *error = spool->failure;
        return -1;
    }
    spool->file = -1;
    return input_from_descriptor(file, out, error);
}

static int unzip(struct input *input, struct input **out, struct error *error)
{
    struct input_cursor cursor = {input};
    AUTO_GUNZIP struct gunzip *gunzip = gunzip_new(stream_of_input(&cursor));
    AUTO_SPOOL struct spool *spool = spool_new();
    AUTO_FREE char *block = memory_new(1, BLOCK_BYTES);
    const struct stream plain = gunzip_stream(gunzip);
    ssize_t size = 0;

    for (int64_t offset = 0;
         !spool->failure.code && (size = plain.read(plain.context, block, BLOCK_BYTES, error)) > 0;
         offset += size) {
        if (offset + size > archive_most_bytes(input))
            return FAIL_HINT(error, ERROR_STORAGE, "Store it without compression.",
                             "it unpacks to over %d MiB, the limit for its size",
                             (int)(archive_most_bytes(input) >> 20));
        spool_write(spool, (uint64_t)offset, block, (size_t)size);
    }
    return size < 0 ? -1 : into_input(spool, out, error);
}

int spool_finish(struct spool *spool, struct input **out, struct error *error)
{
    AUTO_INPUT struct input *written = NULL;

    if (into_input(spool, &written, error) < 0)
        return -1;
    if (input_begins_with(written, GZIP_MAGIC))
        return unzip(written, out, error);
    *out = TAKE(written);
    return 0;
}
