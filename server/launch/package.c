#include "server/launch/package.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"
#include "storage/files/allow_list.h"
#include "storage/files/local.h"

#define STARTUP_FOLDER "pathprof/_launcher/inherited"

static bool is_in_place(const struct asset *file, const char *path)
{
    AUTO_CLOSE const int found = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *data = memory_new(file->size + 1, 1);

    return found >= 0 && read(found, data, file->size + 1) == (ssize_t)file->size &&
           memcmp(data, file->data, file->size) == 0;
}

/* The name of the part is random, since runs in containers can share both a home and a pid. */
static int put_in_place(const struct asset *file, const char *path, struct error *error)
{
    AUTO_FREE char *folder = text_copy(path), *part = text_format("%s.XXXXXX", path);

    if (local_make_private_folder(dirname(folder), error) < 0)
        return -1;

    const int written = mkostemp(part, O_CLOEXEC);
    const bool is_whole = written >= 0 && write(written, file->data, file->size) == (ssize_t)file->size;

    if (close(written) == 0 && is_whole && rename(part, path) == 0)
        return 0;
    error_set(error, ERROR_STORAGE, "cannot write %s: %s", path, strerror(errno));
    unlink(part);
    return -1;
}

/* Each file appears whole, and each run checks them all. So runs need no lock between them, and what a
 * cleaner of old files or a power cut has taken comes back. */
static int unpack_into(const char *folder, struct error *error)
{
    if (strchr(folder, ':'))
        return FAIL_HINT(error, ERROR_STORAGE, "Set TMPDIR to a folder with no colon in its path.",
                         "%s cannot be on PYTHONPATH", folder);
    for (const struct asset *file = package_files; file->name; file++) {
        AUTO_FREE char *path = text_format("%s/%s", folder, file->name);

        if (!is_in_place(file, path) && put_in_place(file, path, error) < 0)
            return -1;
    }
    return 0;
}

/* Many systems give each user a group, and a umask that lets it write. */
static bool others_can_change(const struct stat *folder)
{
    const mode_t others = S_IWOTH | (folder->st_gid == getegid() ? 0 : S_IWGRP);

    return (folder->st_uid != geteuid() && folder->st_uid != 0) ||
           (folder->st_mode & others && !(folder->st_mode & S_ISVTX));
}

/* The job runs what is there, so nobody else may be able to replace a folder on the way to it. */
static bool way_is_safe(const char *folder)
{
    AUTO_FREE char *copy = text_copy(folder);
    struct stat status;

    for (char *place = copy; place[1]; place = dirname(place))
        if (lstat(place, &status) == 0 ? others_can_change(&status) : errno != ENOENT)
            return false;
    return true;
}

static bool is_private(const char *folder)
{
    struct stat status;

    return lstat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static char *cache_home(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    return text_starts(cache, "/")  ? text_copy(cache)
           : text_starts(home, "/") ? text_format("%s/.cache", home)
                                    : NULL;
}

/* The way is checked first so as to make nothing in another's home, as under sudo, and again once it exists.
 */
static char *unpack_into_cache(void)
{
    AUTO_FREE char *home = cache_home(), *real = NULL;
    struct error ignored;

    if (!home || location_resolve(home, &real, &ignored) < 0)
        return NULL;

    AUTO_FREE char *folder = text_format("%s/pathprof/agent-%s", real, package_files_hash);
    const bool is_ours = way_is_safe(folder) && local_make_private_folder(folder, &ignored) == 0 &&
                         way_is_safe(folder) && is_private(folder);

    return is_ours && unpack_into(folder, &ignored) == 0 ? TAKE(folder) : NULL;
}

int package_unpack(const char *spare_folder, char **out, struct error *error)
{
    AUTO_FREE char *folder = unpack_into_cache();

    if (!folder) {
        folder = text_format("%s/agent", spare_folder);
        if (unpack_into(folder, error) < 0)
            return -1;
    }
    *out = text_format("%s/" STARTUP_FOLDER, folder);
    return 0;
}
