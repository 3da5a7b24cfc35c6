#include "server/commands/trace_paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"
#include "server/commands/terminal.h"

/* The entries of a folder, in the order in which worker-2 comes before worker-10. */
struct listing {
    struct dirent **entries;
    int count; /* -1 if it cannot be read */
};

static struct listing list_folder(const char *folder, int (*wanted)(const struct dirent *))
{
    struct listing listing = {0};

    listing.count = scandir(folder, &listing.entries, wanted, versionsort);
    return listing;
}

static void listing_clear(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int is_xplane(const struct dirent *entry)
{
    return is_visible(entry) && text_ends(entry->d_name, XPLANE_SUFFIX);
}

static char *join(const char *folder, const char *name)
{
    return text_format("%s%s%s", folder, text_ends(folder, "/") ? "" : "/", name);
}

/* A file that is named twice would count twice. */
static void add_path(struct trace_paths *paths, const char *path)
{
    for (size_t i = 0; i < paths->files.count; i++)
        if (text_equal(paths->paths[i], path))
            return;
    paths->paths = memory_resize(paths->paths, paths->files.count + 1, sizeof *paths->paths);
    paths->paths[paths->files.count++] = text_copy(path);
    paths->files.names = (const char *const *)paths->paths;
}

/* The number of files in the folder, or -1. */
static int add_session(struct trace_paths *paths, const char *folder)
{
    AUTO(listing_clear) struct listing listing = list_folder(folder, is_xplane);

    for (int i = 0; i < listing.count; i++) {
        AUTO_FREE char *path = join(folder, listing.entries[i]->d_name);

        add_path(paths, path);
    }
    return listing.count;
}

/* When a folder's first file was written, or -1 if it holds no trace. */
static double session_time(const char *folder)
{
    AUTO(listing_clear) struct listing listing = list_folder(folder, is_xplane);
    AUTO_FREE char *first = listing.count > 0 ? join(folder, listing.entries[0]->d_name) : NULL;
    struct stat status;

    if (!first || stat(first, &status) < 0)
        return -1;
    return (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
}

static bool add_newest_session(struct trace_paths *paths, const char *parent)
{
    AUTO(listing_clear) struct listing listing = list_folder(parent, is_visible);
    AUTO_FREE char *newest = NULL;
    double newest_time = 0;
    int count = 0;

    for (int i = 0; i < listing.count; i++) {
        AUTO_FREE char *folder = join(parent, listing.entries[i]->d_name);
        const double time = session_time(folder);

        count += time >= 0;
        if (time >= newest_time) {
            free(newest);
            newest = TAKE(folder);
            newest_time = time;
        }
    }
    if (count > 1)
        terminal_line(stderr, "Reading %s, the newest of %d sessions.", newest, count);
    return newest && add_session(paths, newest) > 0;
}

static int add_folder(struct trace_paths *paths, const char *folder, struct error *error)
{
    static const char *const session_parents[] = {"plugins/profile", "profile", ""};
    const int count = add_session(paths, folder);

    if (count < 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", folder, strerror(errno));
    if (count > 0)
        return 0;
    for (size_t i = 0; i < COUNT(session_parents); i++) {
        AUTO_FREE char *parent = join(folder, session_parents[i]);

        if (add_newest_session(paths, parent))
            return 0;
    }
    return FAIL_HINT(error, ERROR_NO_FILES, "Name a trace's log folder, its session folder or its files.",
                     "no " XPLANE_SUFFIX " file is in %s, or in a session folder under it", folder);
}

static int add_argument(struct trace_paths *paths, const char *argument, struct error *error)
{
    struct stat status;

    if (text_starts(argument, "gs://"))
        return FAIL_HINT(error, ERROR_INVALID_REQUEST, "Copy it here first, with gcloud storage cp -r.",
                         "%s is not on this machine", argument);
    if (stat(argument, &status) < 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", argument, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return add_folder(paths, argument, error);
    add_path(paths, argument);
    return 0;
}

static int open_path(void *context, size_t index, struct input **out, struct error *error)
{
    const struct trace_paths *paths = context;
    /* Without O_NONBLOCK a named pipe would hang us before it could be refused. */
    const int descriptor = open(paths->paths[index], O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (descriptor < 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot open it: %s", strerror(errno));
    return input_from_descriptor(descriptor, out, error);
}

int trace_paths_find(size_t count, const char *const *arguments, struct trace_paths **out,
                     struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NEW(struct trace_paths);

    paths->files = (struct xplane_files){.open = open_path, .context = paths};
    for (size_t i = 0; i < count; i++)
        if (add_argument(paths, arguments[i], error) < 0)
            return -1;
    *out = TAKE(paths);
    return 0;
}

void trace_paths_release(struct trace_paths **paths)
{
    if (!*paths)
        return;
    for (size_t i = 0; i < (*paths)->files.count; i++)
        free((*paths)->paths[i]);
    free((*paths)->paths);
    free(*paths);
}

static int fail_to_write(const char *output, struct error *error)
{
    return FAIL_HINT(error, ERROR_STORAGE, "Check that the folder exists, is yours to write, and has room.",
                     "cannot write %s: %s", output, strerror(errno));
}

static int export_to_stream(const struct trace_paths *paths, FILE *stream, const char *output,
                            struct error *error)
{
    struct perfetto *perfetto;
    char chunk[64 << 10];
    ssize_t size;

    if (perfetto_new(&paths->files, &perfetto, error) < 0)
        return -1;
    do {
        size = perfetto_read(perfetto, chunk, sizeof chunk, error);
        if (size > 0 && (fwrite(chunk, (size_t)size, 1, stream) != 1 || fflush(stream) != 0))
            size = fail_to_write(output, error);
    } while (size > 0);
    perfetto_free(perfetto);
    return (int)size;
}

static int export_to_path(const struct trace_paths *paths, const char *path, const char *mode,
                          const char *output, struct error *error)
{
    FILE *stream = fopen(path, mode);

    if (!stream)
        return fail_to_write(output, error);

    const int result = export_to_stream(paths, stream, output, error);

    return fclose(stream) != 0 && result == 0 ? fail_to_write(output, error) : result;
}

int trace_paths_export(const struct trace_paths *paths, const char *output, struct error *error)
{
    AUTO_FREE char *partial = text_format("%s.%d.part", output, (int)getpid());
    struct stat status;

    if (text_equal(output, "-"))
        return export_to_stream(paths, stdout, "standard output", error);
    /* Renaming onto a link or a device, such as /dev/stdout, would replace it. */
    if (lstat(output, &status) == 0 && !S_ISREG(status.st_mode))
        return export_to_path(paths, output, "we", output, error);

    int result = export_to_path(paths, partial, "wxe", output, error);

    if (result == 0 && rename(partial, output) < 0)
        result = fail_to_write(output, error);
    if (result < 0)
        unlink(partial);
    return result;
}
