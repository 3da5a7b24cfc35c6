/* No checksum covers the names in a .zip, and a wrong one could lose a host. But each is stored twice: before
 * its data, and in the directory at the end. libarchive reads only the first.
 *
 * The layouts are those of PKWARE's APPNOTE, section 4.3. */
#include "storage/files/archive.h"

#include <string.h>
#include <sys/param.h>

#include "core/base/buffer.h"

#define IN_ZIP64 UINT32_MAX /* stands for a number that is kept elsewhere */

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    LISTED_BYTES = 46,
    HEADER_BYTES = 30,
    ZIP64_EXTRA = 1,
    MOST_DIRECTORY_BYTES = 32 << 20,
};

struct directory {
    uint64_t count, size, offset;
};

static uint64_t number(const char *bytes, size_t size)
{
    uint64_t value = 0;

    while (size-- > 0)
        value = value << 8 | (unsigned char)bytes[size];
    return value;
}

static int refuse(struct error *error)
{
    return FAIL_HINT(error, ERROR_CORRUPT_TRACE, "Copy or pack it again.",
                     "its zip directory is damaged, or does not match its entries");
}

static int load(struct input *input, uint64_t offset, uint64_t size, struct buffer *out, struct error *error)
{
    if (offset > input->size || size > MIN(input->size - offset, MOST_DIRECTORY_BYTES))
        return refuse(error);
    out->size = 0;
    return input->read(input, offset, buffer_extend(out, size), size, error);
}

static int find_directory(struct input *input, struct directory *out, struct error *error)
{
    const uint64_t start = input->size - MIN(input->size, LOCATOR_BYTES + END_BYTES + UINT16_MAX);
    AUTO_BUFFER struct buffer bytes = {0};

    if (load(input, start, input->size - start, &bytes, error) < 0)
        return -1;

    ssize_t at = (ssize_t)bytes.size - END_BYTES;

    while (at >= 0 && memcmp(bytes.data + at, "PK\5\6", 4) != 0)
        at--;
    if (at < 0)
        return refuse(error);

    const char *end = bytes.data + at;

    if (at < LOCATOR_BYTES || memcmp(end - LOCATOR_BYTES, "PK\6\7", 4) != 0) {
        *out = (struct directory){number(end + 10, 2), number(end + 12, 4), number(end + 16, 4)};
        return 0;
    }
    if (load(input, number(end - LOCATOR_BYTES + 8, 8), END64_BYTES, &bytes, error) < 0)
        return -1;
    *out = (struct directory){number(bytes.data + 32, 8), number(bytes.data + 40, 8),
                              number(bytes.data + 48, 8)};
    return 0;
}

/* A large offset is among the extra fields, after whichever of the entry's two sizes are large too. */
static uint64_t header_offset(const char *listed, const char *extra, size_t extra_size)
{
    const size_t place =
        4 + 8 * (size_t)((number(listed + 20, 4) == IN_ZIP64) + (number(listed + 24, 4) == IN_ZIP64));
    const uint64_t offset = number(listed + 42, 4);

    for (size_t at = 0; offset == IN_ZIP64 && at + place + 8 <= extra_size;
         at += 4 + number(extra + at + 2, 2))
        if (number(extra + at, 2) == ZIP64_EXTRA)
            return number(extra + at + place, 8);
    return offset;
}

int zip_directory_check(struct input *input, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer header = {0};
    struct directory directory = {0};
    uint64_t count = 0;

    if (find_directory(input, &directory, error) < 0 ||
        load(input, directory.offset, directory.size, &list, error) < 0)
        return -1;
    for (size_t at = 0; at + LISTED_BYTES <= list.size; count++) {
        const char *listed = list.data + at, *name = listed + LISTED_BYTES;
        const size_t name_size = number(listed + 28, 2), extra_size = number(listed + 30, 2);

        at += LISTED_BYTES + name_size + extra_size + number(listed + 32, 2);
        if (at > list.size || memcmp(listed, "PK\1\2", 4) != 0)
            return refuse(error);
        if (load(input, header_offset(listed, name + name_size, extra_size), HEADER_BYTES + name_size,
                 &header, error) < 0)
            return -1;
        if (number(header.data + 26, 2) != name_size ||
            memcmp(header.data + HEADER_BYTES, name, name_size) != 0)
            return refuse(error);
    }
    return count == directory.count ? 0 : refuse(error);
}
