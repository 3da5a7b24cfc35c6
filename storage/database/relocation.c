/* Records hold absolute locations, so they have to follow a data folder that was moved or copied. A copy
 * cannot know of an original on another machine. */
#include <string.h>

#include "core/base/log.h"
#include "core/model/location.h"
#include "storage/database/data_dir.h"
#include "storage/database/database.h"
#include "storage/files/local.h"

struct move {
    const char *from, *to;
    bool is_copy; /* the original is still there, and still has a database */
};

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
    sqlite3_create_function(store->connection, "moved", 1, SQLITE_UTF8, move, call_follow, NULL, NULL);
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

int store_follow_data_dir(struct store *store, const char *data_dir, struct error *error)
{
    json_auto_t *folders = NULL;
    bool is_copy = false;

    if (database_document(store,
                          "SELECT json_group_array(path)"
                          " FROM (SELECT path FROM data_dir WHERE path != ? ORDER BY rowid)",
                          VALUES(TEXT(data_dir)), &folders, error) < 0)
        return -1;
    FOREACH_ITEM(folder, folders) {
        const char *former = json_string_value(folder);
        struct move move = {former, data_dir, data_dir_is_another(former, data_dir)};

        is_copy |= move.is_copy;
        if (apply(store, &move, error) < 0)
            return -1;
    }
    if ((is_copy && disown_the_rest(store, data_dir, error) < 0) ||
        database_write(store, "DELETE FROM data_dir", NULL, error) < 0)
        return -1;
    return database_write(store, "INSERT INTO data_dir VALUES (?)", VALUES(TEXT(data_dir)), error);
}
