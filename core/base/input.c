#include "core/base/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_input {
    struct input input;
    int descriptor;
};

static int file_read(struct input *input, uint64_t offset, void *out, size_t size, struct error *error)
{
    const struct file_input *file = (struct file_input *)input;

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

static void file_free(struct input *input)
{
    close(((struct file_input *)input)->descriptor);
    free(input);
}

int input_from_descriptor(int descriptor, struct input **out, struct error *error)
{
    struct stat status;

    if (fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return FAIL(error, ERROR_STORAGE, "not a regular file");
    }

    struct file_input *file = NEW(struct file_input);

    *file = (struct file_input){{(uint64_t)status.st_size, file_read, file_free}, descriptor};
    *out = &file->input;
    return 0;
}

bool input_begins_with(struct input *input, const char *magic)
{
    const size_t size = strlen(magic);
    AUTO_FREE char *start = memory_new(size, 1);
    struct error ignored;

    return input->size >= size && input->read(input, 0, start, size, &ignored) == 0 &&
           memcmp(start, magic, size) == 0;
}

void input_free(struct input *input)
{
    if (input)
        input->free(input);
}

void input_release(struct input **input)
{
    input_free(*input);
}
