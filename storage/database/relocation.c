/* Records hold absolute locations, so they have to follow a data folder that was moved or copied. */
#include <string.h>
#include <sys/stat.h>

#include "core/base/log.h"
#include "core/model/location.h"
#include "storage/database/data_dir.h"
#include "storage/database/database.h"
#include "storage/files/local.h"

#define SESSIONS "/plugins/profile/"

struct move {
    const char *from, *to;
    bool is_copy; /* the original is still there, and still has a database */
};

static bool has_another_database(const char *folder, const char *data_dir)
{
    AUTO_FREE char *theirs = text_format("%s/" DATABASE_FILE, folder);
    AUTO_FREE char *ours = text_format("%s/" DATABASE_FILE, data_dir);
    struct stat a, b;

    return stat(theirs, &a) == 0 && stat(ours, &b) == 0 && (a.st_dev != b.st_dev || a.st_ino != b.st_ino);
}

/* Where a folder is now, to free(), or NULL if it has stayed. Someone may have moved only the database. */
static char *follow(const struct move *move, const char *folder)
{
    if (!folder || !location_within(folder, move->from) ||
        (location_within(folder, move->to) && strlen(move->to) > strlen(move->from)))
        return NULL;

    AUTO_FREE char *moved = text_format("%s%s", move->to, folder + strlen(move->from));

    return local_exists(moved) || !local_exists(folder) ? TAKE(moved) : NULL;
}

/* The SQL function moved(FOLDER). */
static void call_follow(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    AUTO_FREE char *moved = follow(sqlite3_user_data(call), (const char *)sqlite3_value_text(arguments[0]));

    (void)count;
    sqlite3_result_text(call, moved, -1, SQLITE_TRANSIENT);
}

static int apply(struct store *store, struct move *move, struct error *error)
{
    const struct value *folders = VALUES(TEXT(move->to), TEXT(move->from));

    log_info("the data folder was %s from %s", move->is_copy ? "copied" : "moved", move->from);
    sqlite3_create_function(database_connection(store), "moved", 1, SQLITE_UTF8, move, call_follow, NULL,
                            NULL);
    if (database_write(store,
                       "UPDATE traces SET location = moved(location), document = json_set(document,"
                       "  '$.output.location', moved(location), '$.options.log_dir',"
                       "  ?1 || substr(json_extract(document, '$.options.log_dir'), length(?2) + 1))"
                       " WHERE moved(location) IS NOT NULL AND json_valid(document)",
                       folders, error) < 0)
        return -1;
    return database_write(
        store,
        "UPDATE traces SET notes = json_set(notes, '$.copy_folder',"
        "  moved(json_extract(notes, '$.copy_folder')))"
        " WHERE json_valid(notes) AND moved(json_extract(notes, '$.copy_folder')) IS NOT NULL",
        NULL, error);
}

/* Whatever did not come along with a copy is the original's to remove. */
static int disown_the_rest(struct store *store, const char *data_dir, struct error *error)
{
    return database_write(store,
                          "UPDATE traces SET owns_files = 0, stored_bytes = 0,"
                          "  notes = json_remove(notes, '$.copy_folder')"
                          " WHERE json_valid(notes) AND instr(iif(owns_files, location,"
                          "  json_extract(notes, '$.copy_folder')), ? || '/') != 1",
                          VALUES(TEXT(data_dir)), error);
}

/* Whether the end of a location, from this slash on, is a folder in the data folder that no record names. */
static bool came_along(struct store *store, const char *data_dir, const char *slash)
{
    AUTO_FREE char *here = text_format("%s%s", data_dir, slash);
    char holder[TRACE_ID_SIZE];
    struct error ignored;

    return local_exists(here) && store_trace_at(store, here, holder, &ignored) == 0;
}

/* The data folder that a location was once in, to free(), or NULL if nothing says that it was in one. */
static char *guess_former_dir(struct store *store, const char *data_dir, const char *location)
{
    const char *sessions = strstr(location, SESSIONS);

    for (const char *slash = location; sessions && slash <= sessions; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *former = text_copy_n(location, (size_t)(slash - location));

        if (*former && !text_equal(former, data_dir) &&
            (came_along(store, data_dir, slash) ||
             (text_starts(slash, "/" TRACES_FOLDER "/") && has_another_database(former, data_dir))))
            return TAKE(former);
    }
    return NULL;
}

static bool is_within_any(const char *location, const json_t *folders)
{
    for (size_t i = 0; i < json_array_size(folders); i++)
        if (location_within(location, json_string_value(json_array_get(folders, i))))
            return true;
    return false;
}

/* Release 1.0 did not record its data folder, so the traces have to tell. */
static int guess_former_dirs(struct store *store, const char *data_dir, json_t *folders, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    int found =
        database_query(store, "SELECT location FROM traces WHERE stored_bytes > 0 OR state IN " LIVE_STATES,
                       NULL, &row, error);

    for (; found > 0; found = database_next(store, row, error)) {
        const char *location = (const char *)sqlite3_column_text(row, 0);

        if (!location || location[0] != '/' || is_within_any(location, folders) ||
            (location_within(location, data_dir) && local_exists(location)))
            continue;

        AUTO_FREE char *former = guess_former_dir(store, data_dir, location);

        if (former)
            json_array_append_new(folders, json_text(former));
    }
    return found;
}

static int find_former_dirs(struct store *store, const char *data_dir, json_t *folders, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, "SELECT path FROM data_dir", NULL, &row, error);
    const char *recorded = found > 0 ? (const char *)sqlite3_column_text(row, 0) : NULL;

    if (recorded && !text_equal(recorded, data_dir))
        json_array_append_new(folders, json_text(recorded));
    return found == 0 ? guess_former_dirs(store, data_dir, folders, error) : found;
}

int store_follow_data_dir(struct store *store, const char *data_dir, struct error *error)
{
    json_auto_t *folders = json_array();
    bool is_copy = false;

    if (find_former_dirs(store, data_dir, folders, error) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *former = json_string_value(json_array_get(folders, i));
        struct move move = {former, data_dir, has_another_database(former, data_dir)};

        is_copy |= move.is_copy;
        if (apply(store, &move, error) < 0)
            return -1;
    }
    if (is_copy && disown_the_rest(store, data_dir, error) < 0)
        return -1;
    return database_write(store, "INSERT OR REPLACE INTO data_dir (rowid, path) VALUES (1, ?)",
                          VALUES(TEXT(data_dir)), error);
}
