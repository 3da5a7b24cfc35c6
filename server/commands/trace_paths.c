#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/results/queue.h"
#include "core/model/location.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "storage/files/archive.h"
#include "storage/files/formats.h"
#include "storage/files/room.h"

enum {
    /* One process cannot end a trace and begin another so soon. */
    SAME_MOMENT_MS = 500,
    MOST_OLDER_NAMED = 5,
};

static int64_t start_ms(const struct trace_paths *paths, const char *path)
{
    AUTO_INPUT struct input *input = NULL;
    struct error ignored;

    return run_open(&paths->search, path, &input, &ignored) < 0 ? 0 : xplane_start_ms(input);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return text_equal(a, b) || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

/* Two files of one name are two runs of a host, unless two of its processes traced the same moment. */
static int add_path(struct trace_paths *paths, const char *path, const char *name, int64_t size,
                    struct error *error)
{
    const size_t count = paths->files.count;
    const bool repeated = file_list_find(&paths->hosts, basename(path));

    for (size_t i = 0; repeated && i < count; i++) {
        if (!text_equal(basename(paths->paths[i]), basename(path)))
            continue;
        if (is_same_file(paths->paths[i], path))
            return 0;

        const int64_t apart_ms = llabs(start_ms(paths, path) - start_ms(paths, paths->paths[i]));

        if (apart_ms == 0 || apart_ms > SAME_MOMENT_MS)
            return FAIL_HINT(error, ERROR_INVALID_REQUEST,
                             "Read one at a time, or use pathprof compare. If they are hosts of one trace, "
                             "name them apart.",
                             "%s and %s are separate runs of one host", paths->names[i], name);
    }
    file_list_put(&paths->hosts, basename(path), 0);
    paths->paths = memory_resize(paths->paths, count + 1, sizeof *paths->paths);
    paths->names = memory_resize(paths->names, count + 1, sizeof *paths->names);
    paths->sizes = memory_resize(paths->sizes, count + 1, sizeof *paths->sizes);
    paths->paths[count] = text_copy(path);
    paths->names[count] = text_copy(name);
    paths->sizes[count] = size;
    paths->files.names = (const char *const *)paths->names;
    paths->files.count++;
    return 0;
}

static int add_file(struct trace_paths *paths, const char *path, struct error *error);

static void tell_choice(const struct run *run, const char *named, const char *under)
{
    size_t left = file_list_count(&run->older);
    AUTO_BUFFER struct buffer others = {0};

    terminal_line(stderr, "Reading %s%s, the newest of %zu sessions.", named, under, left + 1);
    FOREACH_FILE(older, &run->older) {
        if (left-- <= MOST_OLDER_NAMED)
            buffer_print(&others, "%s%s", older->name, left ? ", " : "");
    }
    terminal_line(stderr, "Before it came %s.", others.data);
}

/* Messages speak of what the user named, also where it has been unpacked into another folder. */
static int add_folder(struct trace_paths *paths, const char *folder, const char *named, struct error *error)
{
    AUTO_RUN struct run run = {0};

    if (run_find(&paths->search, folder, &run, error) < 0) {
        const struct error found = *error;

        if (folder != named && text_starts(found.message, folder))
            TEXT_PRINT(error->message, "%s%s", named, found.message + strlen(folder));
        return -1;
    }
    if (run.older.first)
        tell_choice(&run, named, run.location + strlen(folder));
    FOREACH_FILE(file, &run.files) {
        AUTO_FREE char *parent = run_folder_of(&run, file);
        AUTO_FREE char *path = text_format("%s%s%s", parent, text_ends(parent, "/") ? "" : "/", file->name);
        AUTO_FREE char *name = text_format("%s%s", named, path + strlen(folder));

        if ((format_of(path) == FORMAT_XPLANE_GZIP ? add_file(paths, path, error)
                                                   : add_path(paths, path, name, file->bytes, error)) < 0)
            return -1;
    }
    return 0;
}

static int add_unpacked(struct trace_paths *paths, struct input *input, const char *name, struct error *error)
{
    AUTO_FREE char *folder = NULL;

    if (scratch_folder(&folder, error) < 0 || archive_unpack(input, name, folder, error) < 0)
        return -1;
    return add_folder(paths, folder, name, error);
}

static int add_file(struct trace_paths *paths, const char *path, struct error *error)
{
    const enum format format = format_of(path);
    AUTO_INPUT struct input *input = NULL;

    if (run_open(&paths->search, path, &input, error) < 0)
        return FAIL_IN(error, "%s", path);
    if (archive_is_packed(input) || format == FORMAT_XPLANE_GZIP) /* a bucket may have unzipped it */
        return add_unpacked(paths, input, path, error);
    if (format == FORMAT_CHROME_JSON || format == FORMAT_RIEGELI)
        return format_refuse(format, path, error);
    return add_path(paths, path, path, (int64_t)input->size, error);
}

static int copy_stream(int from, const char *name, const char *path, struct error *error)
{
    AUTO_CLOSE const int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    char block[64 << 10];
    int64_t total = 0;

    for (ssize_t size; (size = read(from, block, sizeof block)) != 0; total += size) {
        if (size < 0)
            return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", name, strerror(errno));
        if (total > ARCHIVE_MOST_BYTES)
            return FAIL(error, ERROR_TOO_LARGE, "%s gives over %d GiB", name,
                        (int)(ARCHIVE_MOST_BYTES >> 30));
        if (room_check_file(to, path, (size_t)size, error) < 0)
            return -1;
        if (write(to, block, (size_t)size) != size)
            return FAIL_HINT(error, ERROR_STORAGE, "Set TMPDIR to a folder with room for the trace.",
                             "cannot keep a copy of %s", name);
    }
    return total > 0 ? 0
                     : FAIL_HINT(error, ERROR_EMPTY_TRACE, "Check the command that writes to it.",
                                 "%s gave no bytes", name);
}

/* A trace is read more than once, so a pipe is first copied to a file. */
static int add_stream(struct trace_paths *paths, int stream, const char *name, struct error *error)
{
    AUTO_FREE char *folder = NULL;
    AUTO_INPUT struct input *input = NULL;

    if (stream < 0 || isatty(stream))
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", name,
                    stream < 0 ? strerror(errno) : "it is a terminal");
    if (scratch_folder(&folder, error) < 0)
        return -1;

    AUTO_FREE char *path = text_format("%s/%s", folder, basename(name));

    if (copy_stream(stream, name, path, error) < 0 || run_open(&paths->search, path, &input, error) < 0)
        return -1;
    return archive_is_packed(input) ? add_unpacked(paths, input, name, error)
                                    : add_path(paths, path, name, (int64_t)input->size, error);
}

/* A bucket has no folders, so a name is taken for one if anything lies under it. */
static int add_from_bucket(struct trace_paths *paths, const char *argument, struct error *error)
{
    AUTO_FREE char *location = NULL;

    if (!files_can_read(paths->search.files, argument))
        return FAIL_HINT(error, ERROR_INVALID_REQUEST,
                         "Add --gcs gcloud on a workstation, or --gcs metadata on Google Cloud.",
                         "%s is in a bucket, and --gcs is off", argument);
    if (location_clean(argument, &location, error) < 0)
        return -1;

    const int is_folder = files_exist(paths->search.files, location, error);

    if (is_folder < 0)
        return -1;
    return is_folder || !strchr(location + strlen(BUCKET_SCHEME), '/')
               ? add_folder(paths, location, location, error)
               : add_file(paths, location, error);
}

static int add_argument(struct trace_paths *paths, const char *argument, struct error *error)
{
    struct stat status;

    if (text_equal(argument, "-"))
        return add_stream(paths, STDIN_FILENO, "stdin", error);
    if (location_in_bucket(argument))
        return add_from_bucket(paths, argument, error);
    if (stat(argument, &status) < 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", argument, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return add_folder(paths, argument, argument, error);
    if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
        return add_file(paths, argument, error);

    AUTO_CLOSE const int pipe = open(argument, O_RDONLY | O_CLOEXEC);

    return add_stream(paths, pipe, argument, error);
}

static int open_path(void *context, size_t index, struct input **out, struct error *error)
{
    const struct trace_paths *paths = context;

    return run_open(&paths->search, paths->paths[index], out, error);
}

int trace_paths_find(size_t count, const char *const *arguments, const struct gcs_access *gcs,
                     struct trace_paths **out, struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NEW(struct trace_paths);

    paths->files = (struct xplane_files){.open = open_path, .context = paths};
    paths->search = (struct run_search){.as_user = true, .start_ms = xplane_start_ms};
    paths->warnings = json_array();
    paths->name =
        count == 1 ? text_copy(arguments[0]) : text_format("%s and %zu more", arguments[0], count - 1);
    if (files_new(gcs, &paths->search.files, error) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (add_argument(paths, arguments[i], error) < 0)
            return -1;
    *out = TAKE(paths);
    return 0;
}

void trace_paths_release(struct trace_paths **variable)
{
    struct trace_paths *paths = *variable;

    if (!paths)
        return;
    for (size_t i = 0; i < paths->files.count; i++) {
        free(paths->paths[i]);
        free(paths->names[i]);
    }
    files_free(paths->search.files);
    file_list_clear(&paths->hosts);
    json_decref(paths->warnings);
    free(paths->paths);
    free(paths->names);
    free(paths->sizes);
    free(paths->name);
    free(paths);
}

struct damage {
    char **messages; /* for each file, or NULL */
    size_t count, files;
};

/* The last file is not left out, so that a trace with no good file fails with a cause. */
static bool note_damage(void *context, size_t index, const struct error *error)
{
    struct damage *damage = context;

    if ((error->code != ERROR_CORRUPT_TRACE && error->code != ERROR_EMPTY_TRACE) ||
        ++damage->count == damage->files)
        return false;
    damage->messages[index] = text_copy(error->message);
    return true;
}

static void drop_damaged(struct trace_paths *paths, const struct damage *damage)
{
    size_t kept = 0;

    for (size_t i = 0; i < damage->files; i++) {
        AUTO_FREE char *message = damage->messages[i];

        if (!message) {
            paths->paths[kept] = paths->paths[i];
            paths->names[kept] = paths->names[i];
            paths->sizes[kept++] = paths->sizes[i];
            continue;
        }
        terminal_line(stderr, "warning: left out %s", message);
        if (json_array_size(paths->warnings) == 0)
            warning_add(paths->warnings, "hosts_missing",
                        "%zu of %zu files cannot be read, and their hosts are left out. %s", damage->count,
                        damage->files, message);
        free(paths->paths[i]);
        free(paths->names[i]);
    }
    paths->files.count = kept;
}

int trace_paths_read(struct trace_paths *paths, json_t **digest, struct error *error)
{
    AUTO_FREE char **messages = memory_new(paths->files.count, sizeof *messages);
    struct damage damage = {messages, .files = paths->files.count};
    const struct reading reading = {&paths->files, paths->sizes, location_in_bucket(paths->paths[0]),
                                    .skip = note_damage, .context = &damage};
    struct reading_queue *queue = reading_queue_new();
    AUTO_SURVEY struct survey *survey = NULL;
    const int result = reading_queue_read(queue, &reading, &survey, error);

    reading_queue_free(queue);
    drop_damaged(paths, &damage);
    return result < 0 ? -1 : digest_make(survey, false, digest, error);
}
