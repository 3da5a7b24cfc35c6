#include "storage/files/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"
#include "storage/files/room.h"

#define PART_PREFIX ".pathprof-part-"

enum {
    FLUSH_BYTES = 8 << 20,
    BLOCK_BYTES = 64 << 10,
};

struct writer {
    int folder, file;
    char *path;
    const char *name; /* the end of path */
    char part[64];    /* the file's name until it is whole */
    size_t unflushed;
};

static bool syncs = true;

void local_forgo_syncs(void)
{
    syncs = false;
}

bool local_syncs(void)
{
    return syncs;
}

static int sync_file(int file)
{
    return syncs ? fsync(file) : 0;
}

static int fail(const char *action, const char *path, struct error *error)
{
    return FAIL(error, ERROR_STORAGE, "cannot %s %s: %s", action, path, strerror(errno));
}

static int sync_folder(int folder)
{
    AUTO_CLOSE const int readable = openat(folder, ".", O_RDONLY | O_CLOEXEC);

    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    return readable < 0 || (sync_file(readable) < 0 && errno != EINVAL) ? -1 : 0;
}

/* What is new is as open to others as the folder that it is made in, and no more. */
static mode_t mode_in(int folder, mode_t most)
{
    struct stat status = {0};

    fstat(folder, &status);
    return (status.st_mode | S_IRWXU) & most;
}

/* A handle on the folder, or -1 with errno. With a mode, what is missing is made, with no more than that. */
static int open_folder(const char *folder, mode_t mode)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    AUTO_FREE char *path = text_copy(folder);
    int current = open("/", flags);

    for (char *rest = path, *segment; current >= 0 && (segment = strsep(&rest, "/"));) {
        if (!*segment)
            continue;

        AUTO_CLOSE const int parent = current;

        current = openat(parent, segment, flags);
        if (current < 0 && errno == ENOENT && mode &&
            (mkdirat(parent, segment, mode_in(parent, mode)) == 0 || errno == EEXIST)) {
            sync_folder(parent);
            current = openat(parent, segment, flags);
        }
    }
    return current;
}

static int open_parent(const char *folder, mode_t mode, const char **name)
{
    *name = strrchr(folder, '/') + 1;

    AUTO_FREE char *parent = text_copy_n(folder, (size_t)(*name - folder));

    return open_folder(parent, mode);
}

bool local_exists(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0;
}

bool local_is_file(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

int local_make_folder(const char *folder, bool must_be_new, struct error *error)
{
    const char *name = NULL;
    AUTO_CLOSE const int handle =
        must_be_new ? open_parent(folder, ACCESSPERMS, &name) : open_folder(folder, ACCESSPERMS);

    if (handle < 0 || (must_be_new && mkdirat(handle, name, mode_in(handle, ACCESSPERMS)) < 0))
        return fail("make the folder", folder, error);
    return 0;
}

int local_make_private_folder(const char *folder, struct error *error)
{
    AUTO_CLOSE const int handle = open_folder(folder, S_IRWXU);

    return handle < 0 ? fail("make the folder", folder, error) : 0;
}

static void add_entry(int folder, char *name, struct listing *listing)
{
    struct stat status;

    if (name[0] == '.' && (!name[1] || text_equal(name, "..")))
        return;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !text_mend(name))
        return;
    if (S_ISREG(status.st_mode))
        file_list_put(&listing->files, name, status.st_size);
    else if (S_ISDIR(status.st_mode))
        file_list_put(&listing->folders, name, 0);
}

int local_list(const char *folder, struct listing *listing, struct error *error)
{
    AUTO_CLOSE const int handle = open_folder(folder, 0);
    AUTO_FREE struct dirent **entries = NULL;

    if (handle < 0)
        return errno == ENOENT ? 0 : fail("open", folder, error);

    const int count = scandirat(handle, ".", &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        add_entry(handle, entries[i]->d_name, listing);
        free(entries[i]);
    }
    return count < 0 ? fail("list", folder, error) : 0;
}

int local_open(const char *folder, const char *name, struct input **out, struct error *error)
{
    AUTO_CLOSE const int handle = open_folder(folder, 0);
    const bool reachable = handle >= 0 && !strchr(name, '/');
    /* O_NONBLOCK, lest a FIFO under that name hold the thread. */
    const int file = reachable ? openat(handle, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;

    if (file >= 0)
        return input_from_descriptor(file, out, error);
    if (errno == ENOENT || errno == ELOOP || errno == ENOTDIR)
        return FAIL(error, ERROR_NOT_FOUND, "%s/%s is no longer there", folder, name);
    return fail("open a file in", folder, error);
}

/* As if it had been made in that folder. Where that fails it stays private, which is safe. */
static void adopt(int folder, const char *name)
{
    struct stat status;

    if (fstat(folder, &status) == 0 &&
        fchownat(folder, name, (uid_t)-1, status.st_gid, AT_SYMLINK_NOFOLLOW) == 0)
        fchmodat(folder, name, mode_in(folder, DEFFILEMODE), AT_SYMLINK_NOFOLLOW);
}

int local_move_file(const char *from, const char *to, const char *name, struct error *error)
{
    AUTO_CLOSE const int old = open_folder(from, 0);
    AUTO_CLOSE const int new = open_folder(to, 0);

    if (old < 0 || new < 0 || renameat(old, name, new, name) < 0 || sync_folder(new) < 0)
        return fail("move a file to", to, error);
    adopt(new, name);
    return 0;
}

static int remove_from(int handle, const char *folder, const char *name, struct error *error)
{
    if (!strchr(name, '/') && unlinkat(handle, name, 0) < 0 && errno != ENOENT)
        return fail("remove a file in", folder, error);
    return 0;
}

static int pass_unless_there(const char *folder, struct error *error)
{
    return errno == ENOENT || errno == ENOTDIR ? 0 : fail("open", folder, error);
}

int local_remove_file(const char *folder, const char *name, struct error *error)
{
    AUTO_CLOSE const int handle = open_folder(folder, 0);

    return handle < 0 ? pass_unless_there(folder, error) : remove_from(handle, folder, name, error);
}

/* Only regular files are listed, so nothing else that has taken a file's name is removed. */
static int remove_files(const char *folder, const struct trace *trace, struct error *error)
{
    AUTO_CLOSE const int handle = open_folder(folder, 0);
    AUTO_LISTING struct listing listing = {0};

    if (handle < 0)
        return pass_unless_there(folder, error);
    if (local_list(folder, &listing, error) < 0)
        return -1;
    FOREACH_FILE(file, &listing.files) {
        const struct file *recorded = trace ? file_list_find(&trace->files, file->name) : NULL;
        const bool ours =
            text_starts(file->name, PART_PREFIX) || (recorded && trace_owns_file(trace, recorded));

        if (ours && remove_from(handle, folder, file->name, error) < 0)
            return -1;
    }
    return 0;
}

int local_remove_parts(const char *folder, struct error *error)
{
    return remove_files(folder, NULL, error);
}

void local_remove_if_empty(const char *folder)
{
    const char *name;
    AUTO_CLOSE const int parent = open_parent(folder, 0, &name);

    unlinkat(parent, name, AT_REMOVEDIR);
}

int local_remove_trace(const struct trace *trace, struct error *error)
{
    const char *folder = trace_own_folder(trace);

    if (!folder || trace->pruned_ms)
        return 0;
    if (remove_files(folder, trace, error) < 0)
        return -1;
    local_remove_if_empty(folder);
    return 0;
}

static int begin_file(const char *folder, const char *name, mode_t most, struct writer **out,
                      struct error *error)
{
    static atomic_uint serial;
    AUTO_WRITER struct writer *writer = NEW(struct writer);

    writer->path = text_format("%s/%s", folder, name);
    writer->name = writer->path + strlen(folder) + 1;
    TEXT_PRINT(writer->part, PART_PREFIX "%d-%u", getpid(), serial++);
    writer->file = writer->folder = open_folder(folder, 0);
    if (writer->folder >= 0)
        writer->file =
            openat(writer->folder, writer->part, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                   mode_in(writer->folder, most));
    if (writer->file < 0)
        return fail("write", writer->path, error);
    *out = TAKE(writer);
    return 0;
}

int writer_new(const char *folder, const char *name, struct writer **out, struct error *error)
{
    return begin_file(folder, name, DEFFILEMODE, out, error);
}

int writer_add(struct writer *writer, const void *data, size_t size, struct error *error)
{
    if (room_check_file(writer->file, writer->path, size, error) < 0)
        return -1;
    for (size_t done = 0; done < size;) {
        const ssize_t wrote = write(writer->file, (const char *)data + done, size - done);

        if (wrote < 0 && errno != EINTR)
            return fail("write", writer->path, error);
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    /* Dirty pages count against a container's memory, and would all be left to the final sync. */
    if ((writer->unflushed += size) >= FLUSH_BYTES) {
        sync_file_range(writer->file, 0, 0, SYNC_FILE_RANGE_WRITE);
        writer->unflushed = 0;
    }
    return 0;
}

int writer_finish(struct writer *writer, struct error *error)
{
    AUTO_CLOSE const int parent = openat(writer->folder, "..", O_PATH | O_CLOEXEC);

    if (sync_file(writer->file) < 0 ||
        renameat(writer->folder, writer->part, writer->folder, writer->name) < 0 ||
        sync_folder(writer->folder) < 0 || sync_folder(parent) < 0)
        return fail("write", writer->path, error);
    return 0;
}

void writer_release(struct writer **writer)
{
    if (!*writer)
        return;
    unlinkat((*writer)->folder, (*writer)->part, 0);
    descriptor_release(&(*writer)->file);
    descriptor_release(&(*writer)->folder);
    free((*writer)->path);
    free(TAKE(*writer));
}

int local_put_private(const char *folder, const char *name, struct stream content, struct error *error)
{
    AUTO_WRITER struct writer *writer = NULL;
    AUTO_FREE char *block = memory_new(1, BLOCK_BYTES);
    ssize_t size;

    if (local_make_private_folder(folder, error) < 0 ||
        begin_file(folder, name, S_IRUSR | S_IWUSR, &writer, error) < 0)
        return -1;
    while ((size = content.read(content.context, block, BLOCK_BYTES, error)) > 0)
        if (writer_add(writer, block, (size_t)size, error) < 0)
            return -1;
    return size < 0 ? -1 : writer_finish(writer, error);
}
