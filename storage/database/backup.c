#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "storage/database/data_dir.h"
#include "storage/database/database.h"
#include "storage/files/local.h"

static int sync_path(const char *path)
{
    AUTO_CLOSE const int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    return descriptor < 0 ? -1 : fsync(descriptor);
}

static int copy_database(const char *from, const char *to, struct error *error)
{
    AUTO_STORE struct store *store = NULL;

    if (store_open(from, STORE_ORIGINAL, &store, error) < 0)
        return -1;

    AUTO_ROW sqlite3_stmt *row = NULL;
    int64_t version = 0;

    if (database_integer(store, "PRAGMA user_version", NULL, &version, error) < 0)
        return -1;
    if (version == 0)
        return FAIL(error, ERROR_STORAGE, "%s holds no records of pathprof's", from);
    database_create_file(to);
    if (database_query(store, "VACUUM INTO ?", VALUES(TEXT(to)), &row, error) < 0)
        return -1;
    return sync_path(to) < 0 ? FAIL(error, ERROR_STORAGE, "cannot write %s: %s", to, strerror(errno)) : 0;
}

static int move_file(const char *from, const char *to, struct error *error)
{
    if (rename(from, to) < 0)
        return FAIL(error, ERROR_STORAGE, "cannot move %s to %s: %s", from, to, strerror(errno));
    return 0;
}

static void remove_part(char **path)
{
    unlink(*path);
    free(*path);
}

int backup_make(const char *data_dir, const char *path, struct error *error)
{
    AUTO_FREE char *database = text_format("%s/" DATABASE_FILE, data_dir);
    AUTO(remove_part) char *part = text_format("%s.part-%d", path, getpid());

    if (!local_exists(database))
        return FAIL_HINT(error, ERROR_NOT_FOUND, "Name the service's folder with --data-dir.",
                         "there is no %s", database);
    if (local_exists(path))
        return FAIL_HINT(error, ERROR_NAME_TAKEN, "Choose another name.", "%s exists already", path);
    return copy_database(database, part, error) < 0 ? -1 : move_file(part, path, error);
}

/* The log goes first. A crash half way then leaves the old database without its log, which is sound. */
static int set_aside(const char *data_dir, char **out, struct error *error)
{
    static const char *const names[] = {DATABASE_FILE "-wal", DATABASE_FILE "-shm", DATABASE_FILE};
    AUTO_FREE char *folder =
        text_format("%s/replaced-%s-XXXXXX", data_dir, time_to_session(clock_wall_ms()).text);

    if (!mkdtemp(folder))
        return FAIL(error, ERROR_STORAGE, "cannot make a folder in %s: %s", data_dir, strerror(errno));
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *from = text_format("%s/%s", data_dir, names[i]);
        AUTO_FREE char *to = text_format("%s/%s", folder, names[i]);

        if (local_exists(from) && move_file(from, to, error) < 0)
            return -1;
    }
    *out = rmdir(folder) == 0 ? NULL : TAKE(folder);
    return 0;
}

int backup_restore(const char *data_dir, const char *path, char **replaced, struct error *error)
{
    AUTO_FREE char *database = text_format("%s/" DATABASE_FILE, data_dir);
    AUTO(remove_part) char *part = text_format("%s.part-%d", database, getpid());
    struct stat folder;

    if (copy_database(path, part, error) < 0) {
        error_hint(error, "Nothing was changed. Name a file that pathprof backup has written.");
        return FAIL_IN(error, "%s", path);
    }
    /* Root often restores for a service that runs as another user. */
    if (geteuid() == 0 && stat(data_dir, &folder) == 0)
        (void)!chown(part, folder.st_uid, folder.st_gid);
    if (set_aside(data_dir, replaced, error) < 0 || move_file(part, database, error) < 0)
        return -1;
    sync_path(data_dir);
    return 0;
}
