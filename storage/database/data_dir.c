#include "storage/database/data_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/log.h"
#include "storage/files/local.h"

enum {
    MOST_OPEN_FOLDERS = 16
};

/* WAL needs shared memory and honest locks, which these do not give. */
static const char *unsafe_file_system(int folder)
{
    static const struct {
        unsigned magic;
        const char *name;
    } unsafe[] = {{NFS_SUPER_MAGIC, "NFS"}, {0x65735546, "FUSE"}, {0xFF534D42, "CIFS"}, {0xFE534D42, "SMB"}};
    struct statfs status = {0};

    fstatfs(folder, &status);
    for (size_t i = 0; i < COUNT(unsafe); i++)
        if ((unsigned)status.f_type == unsafe[i].magic)
            return unsafe[i].name;
    return NULL;
}

static int claim(int folder, const char *path, bool allow_network_disk, struct error *error)
{
    const char *unsafe = unsafe_file_system(folder);

    if (unsafe && !allow_network_disk)
        return FAIL_HINT(
            error, ERROR_STORAGE,
            "Put --data-dir on a local disk (--log-dir can stay here), or pass --allow-network-data-dir.",
            "%s is on %s, where SQLite can lose or corrupt data", path, unsafe);
    if (flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return FAIL_HINT(error, ERROR_STORAGE, "Stop that one, or choose another --data-dir.",
                         "%s is in use by another pathprof process", path);
    return 0;
}

int data_dir_lock(const char *path, bool allow_network_disk, struct error *error)
{
    if (local_make_private_folder(path, error) < 0)
        return -1;

    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return FAIL(error, ERROR_STORAGE, "cannot open %s: %s", path, strerror(errno));
    if (claim(folder, path, allow_network_disk, error) < 0) {
        close(folder);
        return -1;
    }
    return folder;
}

static int close_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)place;
    if (type != FTW_SL && type != FTW_NS && status->st_mode & (S_IRWXG | S_IRWXO))
        chmod(path, status->st_mode & S_IRWXU);
    return 0;
}

static bool is_open(const char *path)
{
    struct stat status;

    if (lstat(path, &status) < 0 || S_ISLNK(status.st_mode))
        return false;
    /* The set-group-ID bit is how a folder is shared with a group on purpose. */
    return status.st_mode & (status.st_mode & S_ISGID ? S_IRWXO : S_IRWXG | S_IRWXO);
}

/* A folder is closed after all that is in it, so one that is closed need not be gone through. */
static void close_to_others(const char *data_dir, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s", data_dir, name);

    if (is_open(path))
        nftw(path, close_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    if (is_open(path))
        log_warning("other users can reach %s, and pathprof cannot change its permissions", path);
}

void data_dir_make_private(const char *path)
{
    static const char *const names[] = {DATABASE_FILE, DATABASE_FILE "-wal", DATABASE_FILE "-shm",
                                        TRACES_FOLDER};

    for (size_t i = 0; i < COUNT(names); i++)
        close_to_others(path, names[i]);
}

bool data_dir_is_another(const char *folder, const char *data_dir)
{
    AUTO_FREE char *theirs = text_format("%s/" DATABASE_FILE, folder);
    AUTO_FREE char *ours = text_format("%s/" DATABASE_FILE, data_dir);
    struct stat a, b;

    return stat(theirs, &a) == 0 && stat(ours, &b) == 0 && (a.st_dev != b.st_dev || a.st_ino != b.st_ino);
}
