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
#include <zlib.h>

#include "core/base/text.h"
#include "core/model/location.h"
#include "storage/files/formats.h"
#include "storage/files/gunzip.h"
#include "storage/files/local.h"
#include "storage/files/runs.h"

#define PACK_AGAIN "Copy or pack it again."

enum {
    BLOCK_BYTES = 256 << 10,
    TAR_BLOCK_BYTES = 512,
};

/* libarchive, reading an input. */
struct reader {
    struct archive *archive;
    struct input_cursor cursor;
    struct gunzip *gunzip; /* or NULL */
    struct stream source;
    struct error failure; /* the source's */
    char block[BLOCK_BYTES];
};

struct unpacking {
    const char *name, *folder;
    int64_t bytes, most_bytes;
    enum format seen;
    struct file_list written; /* by path, with a checksum in place of the size */
    char block[BLOCK_BYTES];
};

static la_ssize_t read_block(struct archive *archive, void *context, const void **out)
{
    struct reader *reader = context;

    (void)archive;
    *out = reader->block;
    if (reader->failure.code)
        return -1;
    return reader->source.read(reader->source.context, reader->block, BLOCK_BYTES, &reader->failure);
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    struct input_cursor *cursor = &((struct reader *)context)->cursor;
    const int64_t size = (int64_t)cursor->input->size;
    const int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? (int64_t)cursor->offset : size;

    (void)archive;
    cursor->offset = (uint64_t)(from + MAX(-from, MIN(offset, size - from)));
    return (la_int64_t)cursor->offset;
}

/* Only filters that are built in are named, since for others libarchive would run a program. A tar is read
 * past its end, to reach the checksum of its compression and any tar that was joined to it. A zip is read by
 * its directory, without which nobody can tell that it is whole. */
static struct reader *reader_new(struct input *input)
{
    struct reader *reader = NEW(struct reader);
    struct archive *archive = reader->archive = archive_read_new();

    reader->cursor.input = input;
    reader->source = stream_of_input(&reader->cursor);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    archive_read_support_format_tar(archive);
    archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1");
    if (input_begins_with(input, GZIP_MAGIC)) {
        reader->gunzip = gunzip_new(reader->source);
        reader->source = gunzip_stream(reader->gunzip);
    } else {
        archive_read_support_format_zip_seekable(archive);
        archive_read_set_seek_callback(archive, seek);
    }
    archive_read_set_read_callback(archive, read_block);
    archive_read_set_callback_data(archive, reader);
    return reader;
}

static void reader_release(struct reader **reader)
{
    archive_read_free((*reader)->archive);
    gunzip_release(&(*reader)->gunzip);
    free(*reader);
}

#define AUTO_READER AUTO(reader_release)

static int reader_fail(const struct reader *reader, struct error *error)
{
    const char *why = archive_error_string(reader->archive);

    if (!reader->failure.code)
        return FAIL_HINT(error, ERROR_CORRUPT_TRACE, PACK_AGAIN, "%s",
                         why && *why ? why : "it is damaged or cut short");
    *error = reader->failure;
    return -1;
}

static ssize_t read_entry(void *context, void *out, size_t size, struct error *error)
{
    const struct reader *reader = context;
    const la_ssize_t got = archive_read_data(reader->archive, out, size);

    return got < 0 ? reader_fail(reader, error) : got;
}

static bool is_a(const struct reader *reader, int format)
{
    return (archive_format(reader->archive) & ARCHIVE_FORMAT_BASE_MASK) == format;
}

bool archive_is_packed(struct input *input)
{
    AUTO_READER struct reader *reader = reader_new(input);
    struct archive_entry *entry;

    return input->size > 0 && (reader->gunzip || input_begins_with(input, ZIP_MAGIC) ||
                               archive_read_open1(reader->archive) != ARCHIVE_OK ||
                               archive_read_next_header(reader->archive, &entry) != ARCHIVE_OK ||
                               !is_a(reader, ARCHIVE_FORMAT_RAW) ||
                               archive_filter_code(reader->archive, 0) != ARCHIVE_FILTER_NONE);
}

int64_t archive_most_bytes(const struct input *input)
{
    const int64_t by_ratio = (int64_t)MIN(input->size, (uint64_t)ARCHIVE_MOST_BYTES) * ARCHIVE_MOST_RATIO;

    return MIN(MAX(by_ratio, ARCHIVE_FREE_BYTES), ARCHIVE_MOST_BYTES);
}

static int check_limit(const struct unpacking *unpacking, int64_t more, struct error *error)
{
    if (more <= unpacking->most_bytes - unpacking->bytes)
        return 0;
    return FAIL_HINT(error, ERROR_TOO_LARGE, "Pack only the trace's own folder, or unpack it yourself.",
                     "%s unpacks to over %" PRId64 " MiB, the limit for an archive of its size",
                     unpacking->name, unpacking->most_bytes >> 20);
}

/* Gives the checksum of the bytes, or -1. Without a writer they are only counted: skipping an entry would
 * unpack it too, but without a limit or a check. */
static int64_t copy_entry(struct unpacking *unpacking, struct stream entry, struct writer *writer,
                          struct error *error)
{
    uLong checksum = 0;
    ssize_t size;

    while ((size = entry.read(entry.context, unpacking->block, BLOCK_BYTES, error)) > 0) {
        if (check_limit(unpacking, size, error) < 0 ||
            (writer && writer_add(writer, unpacking->block, (size_t)size, error) < 0))
            return -1;
        checksum = crc32(checksum, (const Bytef *)unpacking->block, (uInt)size);
        unpacking->bytes += size;
    }
    return size < 0 ? -1 : (int64_t)checksum;
}

/* The same file may come twice, as when it was packed beside its .gz. */
static int write_file(struct unpacking *unpacking, struct stream entry, const char *path, struct error *error)
{
    const char *name = strrchr(path, '/') + 1;
    const struct file *earlier = file_list_find(&unpacking->written, path);
    AUTO_FREE char *folder = text_copy_n(path, (size_t)(name - 1 - path));
    AUTO_WRITER struct writer *writer = NULL;

    if (!earlier &&
        (local_make_folder(folder, false, error) < 0 || writer_new(folder, name, &writer, error) < 0))
        return -1;

    const int64_t checksum = copy_entry(unpacking, entry, writer, error);

    if (checksum < 0)
        return -1;
    if (earlier && earlier->bytes != checksum)
        return FAIL_HINT(
            error, ERROR_CORRUPT_TRACE,
            "Pack each host's file under a name of its own, and each run in a folder of its own.",
            "it holds two different files named %.200s", path + strlen(unpacking->folder) + 1);
    file_list_put(&unpacking->written, path, checksum);
    return writer ? writer_finish(writer, error) : 0;
}

static int write_entry(struct unpacking *unpacking, struct stream entry, const char *entry_path,
                       struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_FREE char *segments = text_copy(entry_path);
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
    return write_file(unpacking, entry, path.data, error);
}

static int write_gzipped_entry(struct unpacking *unpacking, struct stream entry, const char *path,
                               struct error *error)
{
    AUTO_GUNZIP struct gunzip *gunzip = gunzip_new(entry);
    AUTO_FREE char *unpacked = text_copy_n(path, strlen(path) - strlen(FORMAT_GZIP_SUFFIX));

    return write_entry(unpacking, gunzip_stream(gunzip), unpacked, error);
}

/* HOST.xplane.pb, whatever else the file was called. */
static int write_only_file(struct unpacking *unpacking, struct stream entry, struct error *error)
{
    const char *slash = strrchr(unpacking->name, '/'), *last = slash ? slash + 1 : unpacking->name;
    const char *host = last + strspn(last, "."), *suffix = strstr(host, XPLANE_SUFFIX);
    const size_t length = suffix ? (size_t)(suffix - host) : strcspn(host, ".");
    AUTO_FREE char *name =
        text_format("%.*s" XPLANE_SUFFIX, length ? (int)length : 4, length ? host : "host");

    if (format_of(last) == FORMAT_CHROME_JSON || format_of(last) == FORMAT_RIEGELI)
        return format_refuse(format_of(last), unpacking->name, error);
    unpacking->seen = FORMAT_XPLANE;
    return write_entry(unpacking, entry, name, error);
}

static int take_entry(struct unpacking *unpacking, struct reader *reader, struct archive_entry *entry,
                      struct error *error)
{
    const struct stream data = {read_entry, reader};
    const char *path = archive_entry_pathname(entry);
    const bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    const enum format format = is_folder ? FORMAT_OTHER : format_of(path ? path : "");

    if (is_a(reader, ARCHIVE_FORMAT_RAW))
        return write_only_file(unpacking, data, error);
    /* In a zip, one unchecked bit makes a file a folder. */
    if (!path || (is_folder && is_a(reader, ARCHIVE_FORMAT_ZIP) && archive_entry_size(entry) > 0))
        return reader_fail(reader, error);
    if (check_limit(unpacking, archive_entry_size(entry), error) < 0)
        return -1;
    unpacking->seen = MAX(unpacking->seen, format);
    if (format < FORMAT_XPLANE_GZIP)
        return copy_entry(unpacking, data, NULL, error) < 0 ? -1 : 0;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return FAIL_HINT(error, ERROR_INVALID_REQUEST,
                         "Pack the files themselves: tar --dereference --hard-dereference.",
                         "%s holds a link instead of the file %.200s", unpacking->name, path);
    return (format == FORMAT_XPLANE ? write_entry : write_gzipped_entry)(unpacking, data, path, error);
}

/* libarchive only warns of some damage, as it does of a name in another character set, which is harmless. */
static bool is_about_a_name(const struct reader *reader, int status)
{
    const char *why = archive_error_string(reader->archive);

    return status == ARCHIVE_WARN && why && strstr(why, "be converted");
}

/* libarchive is content with a tar that stops between two entries. entries_end is where the last one did. */
static int check_end(const struct unpacking *unpacking, const struct reader *reader, int64_t entries_end,
                     struct error *error)
{
    if (reader->failure.code)
        return reader_fail(reader, error);
    if (is_a(reader, ARCHIVE_FORMAT_TAR) &&
        archive_filter_bytes(reader->archive, 0) < roundup(entries_end, TAR_BLOCK_BYTES) + TAR_BLOCK_BYTES)
        return FAIL_HINT(error, ERROR_CORRUPT_TRACE, PACK_AGAIN,
                         "it is cut short: the end of the tar is missing");
    return unpacking->seen < FORMAT_XPLANE_GZIP ? format_refuse(unpacking->seen, unpacking->name, error) : 0;
}

static int take_entries(struct unpacking *unpacking, struct input *input, struct error *error)
{
    AUTO_READER struct reader *reader = reader_new(input);
    struct archive_entry *entry;

    if (input->size == 0)
        return FAIL(error, ERROR_EMPTY_TRACE, "%s has 0 bytes", unpacking->name);
    if (input_begins_with(input, ZIP_MAGIC) && zip_directory_check(input, error) < 0)
        return -1;
    if (archive_read_open1(reader->archive) != ARCHIVE_OK)
        return reader_fail(reader, error);
    for (int count = 0; count <= ARCHIVE_MOST_ENTRIES; count++) {
        const int64_t entries_end = archive_filter_bytes(reader->archive, 0);
        const int status = archive_read_next_header(reader->archive, &entry);

        if (status == ARCHIVE_EOF)
            return check_end(unpacking, reader, entries_end, error);
        if (status != ARCHIVE_OK && !is_about_a_name(reader, status))
            return reader_fail(reader, error);
        if (count < ARCHIVE_MOST_ENTRIES && take_entry(unpacking, reader, entry, error) < 0)
            return -1;
    }
    return FAIL_HINT(error, ERROR_TOO_LARGE, "Pack only the trace's own folder.", "%s has over %d entries",
                     unpacking->name, ARCHIVE_MOST_ENTRIES);
}

int archive_unpack(struct input *input, const char *name, const char *folder, struct error *error)
{
    AUTO_FREE struct unpacking *unpacking = NEW(struct unpacking);
    /* libarchive gives names in the thread's character set, and in ASCII it would lose some. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);

    unpacking->name = name;
    unpacking->folder = folder;
    unpacking->most_bytes = archive_most_bytes(input);

    const int result = take_entries(unpacking, input, error);

    uselocale(before);
    if (utf8)
        freelocale(utf8);
    file_list_clear(&unpacking->written);
    if (result < 0 && (error->code == ERROR_CORRUPT_TRACE || error->code == ERROR_STORAGE))
        return FAIL_IN(error, "%s cannot be unpacked", name);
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
