#include "storage/files/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <ftw.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"
#include "core/model/location.h"
#include "storage/files/formats.h"
#include "storage/files/local.h"
#include "storage/files/runs.h"

enum {
    BLOCK_BYTES = 256 << 10
};

/* libarchive, reading an input or the current entry of an outer reader. */
struct reader {
    struct archive *archive, *outer;
    struct input *input;
    int64_t offset;
    struct error failure; /* the input's */
    char block[BLOCK_BYTES];
};

struct unpacking {
    const char *name, *folder;
    int64_t bytes, most_bytes;
    enum format seen;
    char block[BLOCK_BYTES];
};

static la_ssize_t read_block(struct archive *archive, void *context, const void **out)
{
    struct reader *reader = context;

    (void)archive;
    *out = reader->block;
    if (reader->outer)
        return archive_read_data(reader->outer, reader->block, BLOCK_BYTES);

    const int64_t size = MIN(BLOCK_BYTES, (int64_t)reader->input->size - reader->offset);

    if (size > 0 && reader->input->read(reader->input, (uint64_t)reader->offset, reader->block, (size_t)size,
                                        &reader->failure) < 0)
        return ARCHIVE_FATAL;
    reader->offset += size;
    return size;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    struct reader *reader = context;
    const int64_t size = (int64_t)reader->input->size;
    const int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? reader->offset : size;

    (void)archive;
    return reader->offset = from + MAX(-from, MIN(offset, size - from));
}

/* Only filters that are built in are named, since for others libarchive would run a program. */
static struct reader *reader_new(struct input *input, struct archive *outer)
{
    struct reader *reader = NEW(struct reader);
    struct archive *archive = reader->archive = archive_read_new();

    reader->input = input;
    reader->outer = outer;
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    if (input) {
        archive_read_support_filter_bzip2(archive);
        archive_read_support_filter_xz(archive);
        archive_read_support_filter_zstd(archive);
        archive_read_support_format_tar(archive);
        archive_read_support_format_zip(archive);
        archive_read_set_seek_callback(archive, seek);
    }
    archive_read_set_read_callback(archive, read_block);
    archive_read_set_callback_data(archive, reader);
    return reader;
}

static void reader_release(struct reader **reader)
{
    archive_read_free((*reader)->archive);
    free(*reader);
}

#define AUTO_READER AUTO(reader_release)

static int reader_fail(const struct reader *reader, const char *name, struct error *error)
{
    const char *why = archive_error_string(reader->archive);

    if (!reader->failure.code)
        return FAIL_HINT(error, ERROR_CORRUPT_TRACE, "Copy or pack it again.", "%s cannot be unpacked: %s",
                         name, why && *why ? why : "it is damaged or cut short");
    *error = reader->failure;
    return FAIL_IN(error, "%s", name);
}

static bool is_one_file(const struct reader *reader)
{
    return archive_format(reader->archive) == ARCHIVE_FORMAT_RAW;
}

bool archive_is_packed(struct input *input)
{
    AUTO_READER struct reader *reader = reader_new(input, NULL);
    struct archive_entry *entry;

    return input->size > 0 &&
           (archive_read_open1(reader->archive) != ARCHIVE_OK ||
            archive_read_next_header(reader->archive, &entry) != ARCHIVE_OK || !is_one_file(reader) ||
            archive_filter_code(reader->archive, 0) != ARCHIVE_FILTER_NONE);
}

static int check_room(const struct unpacking *unpacking, int64_t more, struct error *error)
{
    if (more <= unpacking->most_bytes - unpacking->bytes)
        return 0;
    return FAIL_HINT(error, ERROR_TOO_LARGE, "Pack only the trace's own folder, or unpack it yourself.",
                     "%s unpacks to over %" PRId64 " MiB, the limit for an archive of its size",
                     unpacking->name, unpacking->most_bytes >> 20);
}

/* Without a writer the entry is only counted. Skipping it would unpack it too, but without a limit. */
static int copy_entry(struct unpacking *unpacking, struct reader *reader, struct writer *writer,
                      struct error *error)
{
    la_ssize_t size;

    while ((size = archive_read_data(reader->archive, unpacking->block, BLOCK_BYTES)) > 0) {
        if (check_room(unpacking, size, error) < 0 ||
            (writer && writer_add(writer, unpacking->block, (size_t)size, error) < 0))
            return -1;
        unpacking->bytes += size;
    }
    if (size < 0)
        return reader_fail(reader, unpacking->name, error);
    return writer ? writer_finish(writer, error) : 0;
}

static int write_entry(struct unpacking *unpacking, struct reader *reader, const char *entry_path,
                       struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_FREE char *segments = text_copy(entry_path);
    AUTO_WRITER struct writer *writer = NULL;
    int depth = 0;

    buffer_print(&path, "%s", unpacking->folder);
    text_mend(segments);
    for (char *rest = segments, *segment; (segment = strsep(&rest, "/"));) {
        if (!*segment || text_equal(segment, "."))
            continue;
        if (text_equal(segment, "..") || depth++ > RUNS_MOST_DEPTH ||
            path.size + strlen(segment) >= LOCATION_BYTES)
            return FAIL_HINT(error, ERROR_INVALID_REQUEST, "Pack the log folder from the folder above it.",
                             "%s has an entry whose path leads outside it or is too long: %.200s",
                             unpacking->name, entry_path);
        /* A hidden folder would be passed over by the search for runs. */
        buffer_print(&path, "/%s%s", segment[0] == '.' ? "_" : "", segment);
    }

    char *name = strrchr(path.data, '/');

    *name++ = '\0';
    if (local_make_folder(path.data, false, error) < 0 || writer_new(path.data, name, &writer, error) < 0)
        return -1;
    return copy_entry(unpacking, reader, writer, error);
}

static int write_gzipped_entry(struct unpacking *unpacking, struct reader *outer, const char *path,
                               struct error *error)
{
    AUTO_READER struct reader *reader = reader_new(NULL, outer->archive);
    AUTO_FREE char *unpacked = text_copy_n(path, strlen(path) - strlen(FORMAT_GZIP_SUFFIX));
    struct archive_entry *entry;

    if (archive_read_open1(reader->archive) != ARCHIVE_OK ||
        archive_read_next_header(reader->archive, &entry) != ARCHIVE_OK)
        return reader_fail(reader, path, error);
    return write_entry(unpacking, reader, unpacked, error);
}

/* HOST.xplane.pb, whatever else the file was called. */
static int write_only_file(struct unpacking *unpacking, struct reader *reader, struct error *error)
{
    const char *slash = strrchr(unpacking->name, '/'), *last = slash ? slash + 1 : unpacking->name;
    const char *host = last + strspn(last, "."), *suffix = strstr(host, XPLANE_SUFFIX);
    const size_t length = suffix ? (size_t)(suffix - host) : strcspn(host, ".");
    AUTO_FREE char *name =
        text_format("%.*s" XPLANE_SUFFIX, length ? (int)length : 4, length ? host : "host");

    if (format_of(last) == FORMAT_CHROME_JSON || format_of(last) == FORMAT_RIEGELI)
        return format_refuse(format_of(last), unpacking->name, error);
    unpacking->seen = FORMAT_XPLANE;
    return write_entry(unpacking, reader, name, error);
}

static int take_entry(struct unpacking *unpacking, struct reader *reader, struct archive_entry *entry,
                      struct error *error)
{
    const char *path = archive_entry_pathname(entry);
    const enum format format =
        archive_entry_filetype(entry) == AE_IFDIR ? FORMAT_OTHER : format_of(path ? path : "");

    if (is_one_file(reader))
        return write_only_file(unpacking, reader, error);
    if (!path)
        return reader_fail(reader, unpacking->name, error);
    if (check_room(unpacking, archive_entry_size(entry), error) < 0)
        return -1;
    unpacking->seen = MAX(unpacking->seen, format);
    if (format < FORMAT_XPLANE_GZIP)
        return copy_entry(unpacking, reader, NULL, error);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return FAIL_HINT(error, ERROR_INVALID_REQUEST,
                         "Pack the files themselves: tar --dereference --hard-dereference.",
                         "%s holds a link instead of the file %.200s", unpacking->name, path);
    return (format == FORMAT_XPLANE ? write_entry : write_gzipped_entry)(unpacking, reader, path, error);
}

static int take_entries(struct unpacking *unpacking, struct input *input, struct error *error)
{
    AUTO_READER struct reader *reader = reader_new(input, NULL);
    struct archive_entry *entry;

    if (input->size == 0)
        return FAIL(error, ERROR_EMPTY_TRACE, "%s has 0 bytes", unpacking->name);
    if (archive_read_open1(reader->archive) != ARCHIVE_OK)
        return reader_fail(reader, unpacking->name, error);
    for (int count = 0; count <= ARCHIVE_MOST_ENTRIES; count++) {
        const int status = archive_read_next_header(reader->archive, &entry);

        if (status == ARCHIVE_EOF)
            return unpacking->seen < FORMAT_XPLANE_GZIP
                       ? format_refuse(unpacking->seen, unpacking->name, error)
                       : 0;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return reader_fail(reader, unpacking->name, error);
        if (count < ARCHIVE_MOST_ENTRIES && take_entry(unpacking, reader, entry, error) < 0)
            return -1;
    }
    return FAIL_HINT(error, ERROR_TOO_LARGE, "Pack only the trace's own folder.", "%s has over %d entries",
                     unpacking->name, ARCHIVE_MOST_ENTRIES);
}

int archive_unpack(struct input *input, const char *name, const char *folder, struct error *error)
{
    AUTO_FREE struct unpacking *unpacking = NEW(struct unpacking);
    const int64_t by_ratio = (int64_t)MIN(input->size, (uint64_t)ARCHIVE_MOST_BYTES) * ARCHIVE_MOST_RATIO;
    /* libarchive gives names in the thread's character set, and in ASCII it would lose some. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);

    unpacking->name = name;
    unpacking->folder = folder;
    unpacking->most_bytes = MIN(MAX(by_ratio, ARCHIVE_FREE_BYTES), ARCHIVE_MOST_BYTES);

    const int result = take_entries(unpacking, input, error);

    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return result;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void archive_remove(const char *folder)
{
    nftw(folder, remove_entry, RUNS_MOST_DEPTH, FTW_DEPTH | FTW_PHYS);
}
