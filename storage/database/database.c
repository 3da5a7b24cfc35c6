#include "storage/database/database.h"

#include <fcntl.h>
#include <stdlib.h>

#include "core/base/log.h"

/* A statement is prepared once, and found again by the address of its text. */
struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
    UT_hash_handle hh;
};

const char *database_advice(int code)
{
    switch (code) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
        return "Free some space on its disk, or check the disk; pathprof carries on once it can write.";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
    case SQLITE_PERM:
        return "Make the data folder and the files in it writable, or choose another --data-dir.";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return "The database is corrupt, and was left as it is. Put a backup in its place with pathprof "
               "restore, repair a copy with sqlite3's .recover, or move it away to start anew.";
    case SQLITE_BUSY:
        return "Another program holds a write lock on it; close that program.";
    default:
        return "Try again.";
    }
}

int database_fail(struct store *store, struct error *error)
{
    const int code = sqlite3_errcode(store->connection);

    error_set(error, ERROR_STORAGE, "database %s: %s", store->path, sqlite3_errmsg(store->connection));
    error_hint(error, "%s", database_advice(code & 0xFF));
    if ((code & 0xFF) == SQLITE_CORRUPT && store->is_set_up && !atomic_exchange(&store->damaged, true))
        log_failure(LOG_LEVEL_ERROR, "the service is no longer ready", error);
    /* SQLite may have rolled back by itself, even for a read. */
    if (store->writing && !store->spoiled.code)
        store->spoiled = *error;
    return -1;
}

int database_script(struct store *store, const char *sql, struct error *error)
{
    return sqlite3_exec(store->connection, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
                                                                               : database_fail(store, error);
}

static sqlite3_stmt *prepare(struct store *store, const char *sql)
{
    struct prepared *prepared;
    sqlite3_stmt *statement;

    HASH_FIND_PTR(store->prepared, &sql, prepared);
    if (prepared)
        return prepared->statement;
    if (sqlite3_prepare_v3(store->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) !=
        SQLITE_OK)
        return NULL;
    prepared = NEW(struct prepared);
    *prepared = (struct prepared){sql, statement};
    HASH_ADD_PTR(store->prepared, sql, prepared);
    return statement;
}

int database_next(struct store *store, sqlite3_stmt *row, struct error *error)
{
    const int result = sqlite3_step(row);

    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : database_fail(store, error);
}

int database_query(struct store *store, const char *sql, const struct value *values, sqlite3_stmt **row,
                   struct error *error)
{
    if (!(*row = prepare(store, sql)))
        return database_fail(store, error);
    for (int i = 0; values && i < sqlite3_bind_parameter_count(*row); i++) {
        if (values[i].is_text)
            sqlite3_bind_text(*row, i + 1, values[i].text, -1, SQLITE_STATIC);
        else if (values[i].json)
            sqlite3_bind_text(*row, i + 1, json_print(values[i].json), -1, free);
        else if (values[i].blob)
            sqlite3_bind_blob64(*row, i + 1, values[i].blob->data, values[i].blob->size, SQLITE_STATIC);
        else
            sqlite3_bind_int64(*row, i + 1, values[i].integer);
    }
    return database_next(store, *row, error);
}

void database_release_row(sqlite3_stmt **row)
{
    if (!*row)
        return;
    sqlite3_reset(*row);
    sqlite3_clear_bindings(*row); /* which frees the documents */
}

int database_integer(struct store *store, const char *sql, const struct value *values, int64_t *out,
                     struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, sql, values, &row, error);

    if (found > 0)
        *out = sqlite3_column_int64(row, 0);
    return found;
}

int database_id(struct store *store, const char *sql, const struct value *values, char id[TRACE_ID_SIZE],
                struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, sql, values, &row, error);

    if (found > 0)
        text_print(id, TRACE_ID_SIZE, "%s", sqlite3_column_text(row, 0));
    return found;
}

int database_require(int found, const char *what, const char *id, struct error *error)
{
    if (found == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no %s \"%.80s\"; GET /%ss lists them", what, id, what);
    return found < 0 ? -1 : 0;
}

static int run(struct store *store, const char *sql, const struct value *values, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;

    return database_query(store, sql, values, &row, error) < 0 ? -1 : 0;
}

int database_write(struct store *store, const char *sql, const struct value *values, struct error *error)
{
    struct error failure;

    if (!store->writing) {
        store->writing = true;
        run(store, "BEGIN IMMEDIATE", NULL, &failure);
    }
    if (!store->spoiled.code && run(store, sql, values, &failure) == 0)
        return 0;
    if (error)
        *error = store->spoiled;
    return -1;
}

int database_json(sqlite3_stmt *row, int column, json_t **out, struct error *error)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;

    if (!json)
        return FAIL_HINT(error, ERROR_STORAGE, database_advice(text ? SQLITE_CORRUPT : SQLITE_NOMEM),
                         "a record in the database cannot be read");
    *out = json;
    return 0;
}

int database_document(struct store *store, const char *sql, const struct value *values, json_t **out,
                      struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, sql, values, &row, error);

    return found > 0 && database_json(row, 0, out, error) < 0 ? -1 : found;
}

int database_page(struct store *store, const char *sql, const struct value *values, size_t limit,
                  json_t **out, int64_t *next_cursor, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_auto_t *page = json_array();
    size_t bytes = 0;
    int found = database_query(store, sql, values, &row, error);

    for (json_t *document; found > 0 && json_array_size(page) < limit && (bytes < PAGE_BYTES || !next_cursor);
         found = database_next(store, row, error)) {
        if (database_json(row, 0, &document, error) < 0)
            return -1;
        bytes += (size_t)sqlite3_column_bytes(row, 0);
        json_array_append_new(page, document);
    }
    if (found < 0)
        return -1;
    *out = TAKE(page);
    if (next_cursor)
        *next_cursor = found ? sqlite3_column_int64(row, 1) : 0;
    return 0;
}

int database_documents(struct store *store, const char *sql, const struct value *values, json_t **out,
                       struct error *error)
{
    return database_page(store, sql, values, SIZE_MAX, out, NULL, error);
}

bool store_is_damaged(const struct store *store)
{
    return store->damaged;
}

bool store_has_writes(const struct store *store)
{
    return store->writing;
}

int store_commit(struct store *store, struct error *error)
{
    const bool failed = store->writing && (store->spoiled.code || run(store, "COMMIT", NULL, error) < 0);

    if (failed) {
        *error = store->spoiled;
        sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    }
    store->writing = false;
    store->spoiled.code = ERROR_NONE;
    return failed ? -1 : 0;
}

void database_create_file(const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    descriptor_release(&file);
}

void store_free(struct store *store)
{
    if (!store)
        return;

    struct prepared *prepared = store->prepared;

    HASH_CLEAR(hh, store->prepared);
    for (struct prepared *next; prepared; prepared = next) {
        next = prepared->hh.next;
        sqlite3_finalize(prepared->statement);
        free(prepared);
    }
    sqlite3_close(store->connection);
    free(store->path);
    free(store);
}

void store_release(struct store **store)
{
    store_free(*store);
}
