#include "core/base/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_source {
    struct source source;
    int descriptor;
};

struct memory_source {
    struct source source;
    const char *data;
};

static int file_read(struct source *source, uint64_t offset, void *out, size_t size, struct error *error)
{
    const struct file_source *file = (struct file_source *)source;

    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(file->descriptor, (char *)out + done, size - done, (off_t)(offset + done));

        if (got == 0)
            return FAIL(error, ERROR_STORAGE, "the file shrank while it was being read");
        if (got < 0 && errno != EINTR)
            return FAIL(error, ERROR_STORAGE, "cannot read the file: %s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

static void file_free(struct source *source)
{
    close(((struct file_source *)source)->descriptor);
    free(source);
}

int source_from_descriptor(int descriptor, struct source **out, struct error *error)
{
    struct stat status;

    if (fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return FAIL(error, ERROR_STORAGE, "not a regular file");
    }

    struct file_source *file = NEW(struct file_source);

    *file = (struct file_source){{(uint64_t)status.st_size, file_read, file_free}, descriptor};
    *out = &file->source;
    return 0;
}

static int memory_read(struct source *source, uint64_t offset, void *out, size_t size, struct error *error)
{
    (void)error;
    memcpy(out, ((struct memory_source *)source)->data + offset, size);
    return 0;
}

static void memory_free(struct source *source)
{
    free(source);
}

struct source *source_from_memory(const void *data, size_t size)
{
    struct memory_source *memory = NEW(struct memory_source);

    *memory = (struct memory_source){{size, memory_read, memory_free}, data};
    return &memory->source;
}

void source_free(struct source *source)
{
    if (source)
        source->free(source);
}

void source_release(struct source **source)
{
    source_free(*source);
}
