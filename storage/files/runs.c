#include "storage/files/runs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "core/base/clock.h"
#include "core/base/table.h"
#include "core/base/text.h"
#include "core/model/location.h"
#include "storage/files/formats.h"

enum {
    /* Hosts start together, but name their folders when they have finished writing. */
    STARTS_APART_MS = 30 * SECOND_MS,
    NAMES_APART_MS = 2 * MINUTE_MS,
    /* Each look into a bucket's file takes requests, so beyond this many a name that is a time is trusted. */
    MOST_LOOKS_IN_A_BUCKET = 16,
    LISTED_BYTES = 560,
};

struct session {
    char *location;
    size_t parent_length; /* of the part of location before its name */
    struct file_list files;
    int64_t named_ms, started_ms, written_ms; /* by its name, its first file, and the disk; 0 if unknown */
};

struct walk {
    const struct run_search *search;
    struct session *sessions;
    size_t count, folder_count;
    struct file_list visited; /* real paths, since links can lead to one folder twice */
    enum format seen;
};

static void walk_clear(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++) {
        free(walk->sessions[i].location);
        file_list_clear(&walk->sessions[i].files);
    }
    free(walk->sessions);
    file_list_clear(&walk->visited);
}

static char *join(const char *folder, const char *name)
{
    return text_format("%s%s%s", folder, text_ends(folder, "/") ? "" : "/", name);
}

static bool follows_links(const struct run_search *search, const char *path)
{
    return search->as_user && !location_in_bucket(path);
}

int run_open(const struct run_search *search, const char *path, struct input **out, struct error *error)
{
    if (follows_links(search, path)) {
        /* Without O_NONBLOCK a named pipe would hang us before it could be refused. */
        const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        return descriptor < 0 ? FAIL(error, ERROR_STORAGE, "cannot open it: %s", strerror(errno))
                              : input_from_descriptor(descriptor, out, error);
    }

    const char *slash = strrchr(path, '/');
    AUTO_FREE char *folder = text_copy_n(path, (size_t)(slash - path));

    return files_open(search->files, folder, slash + 1, out, error);
}

static int list_through_links(struct walk *walk, const char *folder, struct listing *listing,
                              struct error *error)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_FREE struct dirent **entries = NULL;

    if (file_list_find(&walk->visited, real))
        return 0;

    const int count = real ? scandir(folder, &entries, NULL, versionsort) : -1;

    if (count < 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot read %s: %s", folder, strerror(errno));
    file_list_put(&walk->visited, real, 0);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = join(folder, entry->d_name);
        struct stat status = {0};

        /* A broken link stays in the list, so that its host is not left out in silence. */
        stat(path, &status);
        file_list_put(S_ISDIR(status.st_mode) ? &listing->folders : &listing->files, entry->d_name,
                      status.st_size);
    }
    return 0;
}

/* JAX names a session by its local time. The zone is unknown, and does not matter between neighbours. */
static int64_t time_in_name(const char *name)
{
    struct tm time = {0};
    const char *end = strptime(name, "%Y_%m_%d_%H_%M_%S", &time);

    return end && !*end ? timegm(&time) * SECOND_MS : 0;
}

static bool is_wanted(const struct walk *walk, const struct listing *listing, const char *name)
{
    if (format_of(name) != FORMAT_XPLANE_GZIP)
        return format_of(name) == FORMAT_XPLANE;

    AUTO_FREE char *unpacked = text_copy_n(name, strlen(name) - strlen(FORMAT_GZIP_SUFFIX));

    return walk->search->as_user && !file_list_find(&listing->files, unpacked);
}

static bool add_session(struct walk *walk, const char *folder, const struct listing *listing)
{
    const char *slash = strrchr(folder, '/'), *name = slash ? slash + 1 : folder;
    struct session session = {.parent_length = (size_t)(name - folder), .named_ms = time_in_name(name)};

    FOREACH_FILE(file, &listing->files) {
        walk->seen = MAX(walk->seen, format_of(file->name));
        if (is_wanted(walk, listing, file->name))
            file_list_put_copy(&session.files, file);
    }
    if (!session.files.first)
        return false;
    session.location = text_copy(folder);
    APPEND(walk->sessions, walk->count) = session;
    return true;
}

static int visit(struct walk *walk, const char *folder, int depth, struct error *error);

static int visit_child(struct walk *walk, const char *folder, const char *name, int depth,
                       struct error *error)
{
    AUTO_FREE char *child = join(folder, name);

    if (name[0] == '.' || depth == RUNS_MOST_DEPTH || visit(walk, child, depth + 1, error) == 0)
        return 0;
    /* A folder that its user may not read, such as lost+found, is no reason to give up. */
    return follows_links(walk->search, folder) && error->code != ERROR_TOO_LARGE ? 0 : -1;
}

static int visit(struct walk *walk, const char *folder, int depth, struct error *error)
{
    static const char *const usual[] = {"plugins", "profile"};
    AUTO_LISTING struct listing listing = {0};
    const size_t before = walk->count;

    if (++walk->folder_count > RUNS_MOST_FOLDERS)
        return FAIL_HINT(error, ERROR_TOO_LARGE, "Name a folder that is nearer to the trace.",
                         "there are over %d folders to search", RUNS_MOST_FOLDERS);
    if ((follows_links(walk->search, folder) ? list_through_links(walk, folder, &listing, error)
                                             : files_list(walk->search->files, folder, &listing, error)) < 0)
        return -1;
    if (add_session(walk, folder, &listing))
        return 0;
    /* A log folder's other folders can be many, as checkpoints are, and are left alone if it has traces. */
    for (size_t i = 0; i < COUNT(usual) && walk->count == before; i++)
        if (file_list_find(&listing.folders, usual[i]) &&
            visit_child(walk, folder, usual[i], depth, error) < 0)
            return -1;
    if (walk->count > before)
        return 0;
    FOREACH_FILE(child, &listing.folders) {
        if (!text_equal(child->name, usual[0]) && !text_equal(child->name, usual[1]) &&
            visit_child(walk, folder, child->name, depth, error) < 0)
            return -1;
    }
    return 0;
}

/* Fails if the sessions have more than one parent, and then lists those, without plugins/profile. */
static int check_one_log_folder(const struct walk *walk, const char *root, struct error *error)
{
    AUTO_FILE_LIST struct file_list parents = {0};
    AUTO_BUFFER struct buffer list = {0};
    size_t listed = 0;

    for (size_t i = 0; i < walk->count; i++) {
        AUTO_FREE char *parent = text_copy_n(walk->sessions[i].location, walk->sessions[i].parent_length);

        file_list_put(&parents, parent, 0);
    }
    if (file_list_count(&parents) == 1)
        return 0;
    FOREACH_FILE(parent, &parents) {
        const char *under = parent->name + strlen(root) + !text_ends(root, "/");
        const size_t tail = text_ends(under, "/plugins/profile/") ? strlen("/plugins/profile/") : 1;

        if (list.size < LISTED_BYTES)
            buffer_print(&list, "%s%.*s", listed++ ? ", " : "", *under ? (int)(strlen(under) - tail) : 1,
                         *under ? under : ".");
    }
    return FAIL_HINT(error, ERROR_INVALID_REQUEST, "Name the folder of one of them.",
                     "it holds %zu separate runs: %s%s", file_list_count(&parents), list.data,
                     listed < file_list_count(&parents) ? " and more" : "");
}

static void date_session(const struct walk *walk, struct session *session)
{
    AUTO_FREE char *path = join(session->location, session->files.first->name);
    AUTO_INPUT struct input *input = NULL;
    const bool remote = location_in_bucket(path);
    struct error ignored;
    struct stat status;

    if (!remote && stat(path, &status) == 0)
        session->written_ms = status.st_mtim.tv_sec * SECOND_MS + status.st_mtim.tv_nsec / 1000000;
    if (remote && session->named_ms && walk->count > MOST_LOOKS_IN_A_BUCKET)
        return;
    if (run_open(walk->search, path, &input, &ignored) == 0)
        session->started_ms = walk->search->start_ms(input);
}

/* The disk's date comes last, since copying changes it. */
static int oldest_first(const void *left, const void *right)
{
    const struct session *a = left, *b = right;
    const int64_t a_ms = a->started_ms ? a->started_ms : a->named_ms ? a->named_ms : a->written_ms;
    const int64_t b_ms = b->started_ms ? b->started_ms : b->named_ms ? b->named_ms : b->written_ms;
    const int64_t differences[] = {a_ms - b_ms, a->named_ms - b->named_ms, a->written_ms - b->written_ms};

    for (size_t i = 0; i < COUNT(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return strverscmp(a->location, b->location);
}

/* A name that a person chose is a run of its own, and so is a host's second file. */
static bool belongs_to(const struct session *session, const struct session *first, const struct run *run)
{
    const bool started = session->started_ms && first->started_ms;

    if (!session->named_ms || !first->named_ms ||
        llabs(session->named_ms - first->named_ms) > (started ? NAMES_APART_MS : STARTS_APART_MS) ||
        (started && session->started_ms - first->started_ms > STARTS_APART_MS))
        return false;
    FOREACH_FILE(file, &session->files) {
        if (file_list_find(&run->files, file->name))
            return false;
    }
    return true;
}

static void take_newest_run(struct walk *walk, struct run *run)
{
    const struct session *first = NULL;

    for (size_t i = 0; i < walk->count && walk->count > 1; i++)
        date_session(walk, &walk->sessions[i]);
    qsort(walk->sessions, walk->count, sizeof *walk->sessions, oldest_first);
    for (const struct session *session = walk->sessions; session < walk->sessions + walk->count; session++) {
        if (!first || !belongs_to(session, first, run)) {
            if (first)
                file_list_put(&run->older, first->location + first->parent_length, 0);
            file_list_clear(&run->files);
            text_replace(&run->location, session->location);
            first = session;
        }
        FOREACH_FILE(file, &session->files) {
            file_list_put(&run->files, file->name, file->bytes)->folder =
                session == first ? NULL : text_copy(session->location + session->parent_length);
        }
    }
}

int run_find(const struct run_search *search, const char *folder, struct run *out, struct error *error)
{
    AUTO(walk_clear) struct walk walk = {.search = search};

    if (visit(&walk, folder, 0, error) < 0)
        return -1;
    if (walk.count == 0)
        return format_refuse(walk.seen, folder, error);
    if (check_one_log_folder(&walk, folder, error) < 0)
        return FAIL_IN(error, "%s", folder);
    *out = (struct run){0};
    take_newest_run(&walk, out);
    return 0;
}

void run_clear(struct run *run)
{
    free(TAKE(run->location));
    file_list_clear(&run->files);
    file_list_clear(&run->older);
}

char *run_folder_of(const struct run *run, const struct file *file)
{
    return file->folder ? location_beside(run->location, file->folder) : text_copy(run->location);
}
