#include "storage/database/data_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "storage/files/local.h"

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
    if (local_make_folder(path, false, error) < 0)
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

bool data_dir_is_another(const char *folder, const char *data_dir)
{
    AUTO_FREE char *theirs = text_format("%s/" DATABASE_FILE, folder);
    AUTO_FREE char *ours = text_format("%s/" DATABASE_FILE, data_dir);
    struct stat a, b;

    return stat(theirs, &a) == 0 && stat(ours, &b) == 0 && (a.st_dev != b.st_dev || a.st_ino != b.st_ino);
}
