/* Opens a database, once it is known to be ours and sound. */
#include <pthread.h>
#include <sys/stat.h>

#include "storage/database/database.h"
#include "storage/files/local.h"

#define BUSY_TIMEOUT_MS 2000

static int check_integrity(struct store *store, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;

    if (database_query(store, "PRAGMA integrity_check(1)", NULL, &row, error) < 0)
        return -1;

    const char *result = (const char *)sqlite3_column_text(row, 0);

    return text_equal(result, "ok") ? 0 : FAIL(error, ERROR_STORAGE, "the database is corrupt");
}

static int64_t time_ns(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* SQLite cannot tell whose log it has, and would apply it. Checking a long history takes a while, so it is
 * done only if the database was changed or replaced after the log's last write. */
static int check_wal(struct store *store, struct error *error)
{
    AUTO_FREE char *wal_path = text_format("%s-wal", store->path);
    struct stat database, wal;

    if (stat(wal_path, &wal) < 0 || wal.st_size == 0 || stat(store->path, &database) < 0 ||
        time_ns(database.st_ctim) < time_ns(wal.st_mtim))
        return 0;
    sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (check_integrity(store, error) < 0) {
        error_hint(error, "Both were left as they are. If you copied a backup over the database, the log is "
                          "that of the old one: use pathprof restore, or move the -wal and -shm files away.");
        return FAIL_IN(error, "with the log %s", wal_path);
    }
    sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

static int set_up(struct store *store, enum store_role role, struct error *error)
{
    const int flags =
        SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_READWRITE | (role == STORE_WRITER ? SQLITE_OPEN_CREATE : 0);

    if (role == STORE_WRITER && !text_equal(store->path, STORE_IN_MEMORY))
        database_create_file(store->path);
    if (sqlite3_open_v2(store->path, &store->connection, flags, NULL) != SQLITE_OK)
        return database_fail(store, error);
    sqlite3_busy_timeout(store->connection, BUSY_TIMEOUT_MS);
    if (role == STORE_ORIGINAL)
        return schema_check(store, error) < 0 ? -1 : check_integrity(store, error);
    /* Even a read would make -wal and -shm files just as read-only, which outlast a chmod of this one. */
    if (sqlite3_db_readonly(store->connection, "main") == 1)
        return FAIL_HINT(error, ERROR_STORAGE, database_advice(SQLITE_READONLY), "database %s is read-only",
                         store->path);
    if (role == STORE_READER)
        return database_script(store, "PRAGMA query_only = ON; PRAGMA cache_size = -1024", error);
    /* Nothing is written until the file is known to be ours. FULL makes each commit survive a power cut. */
    if (check_wal(store, error) < 0 || schema_check(store, error) < 0 ||
        database_script(store, local_syncs() ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = OFF",
                        error) < 0 ||
        database_script(store,
                        "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;"
                        "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216",
                        error) < 0)
        return -1;
    return schema_migrate(store, error);
}

/* SQLite's count of the memory in use is turned off, since it puts one lock around every allocation of every
 * connection. */
static void configure_library(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

int store_open(const char *path, enum store_role role, struct store **out, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct store *store = NEW(struct store);

    pthread_once(&once, configure_library);
    store->path = text_copy(path);
    if (set_up(store, role, error) < 0) {
        store_free(store);
        return -1;
    }
    store->is_set_up = role != STORE_ORIGINAL;
    *out = store;
    return 0;
}
