#include "core/base/clock.h"
#include "storage/database/database.h"

int store_mark_put(struct store *store, const char *name, int64_t value, int64_t lifetime_ms,
                   struct error *error)
{
    return database_write(store, "INSERT OR REPLACE INTO marks VALUES (?, ?, ?)",
                          VALUES(TEXT(name), INTEGER(value), INTEGER(clock_wall_ms() + lifetime_ms)), error);
}

int store_mark_get(struct store *store, const char *name, int64_t *value, struct error *error)
{
    return database_integer(store, "SELECT value FROM marks WHERE name = ? AND expires_ms > ?",
                            VALUES(TEXT(name), INTEGER(clock_wall_ms())), value, error);
}

int store_marks(struct store *store, const char *group, json_t **out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_auto_t *marks = json_object();
    int found = database_query(
        store,
        "SELECT substr(name, length(?1) + 2), value FROM marks"
        " WHERE name > ?1 || '/' AND name < ?1 || '0' AND expires_ms > ?2", /* '0' follows '/' */
        VALUES(TEXT(group), INTEGER(clock_wall_ms())), &row, error);

    for (; found > 0; found = database_next(store, row, error))
        json_object_set_new(marks, (const char *)sqlite3_column_text(row, 0),
                            json_integer(sqlite3_column_int64(row, 1)));
    if (found < 0)
        return -1;
    *out = TAKE(marks);
    return 0;
}

int store_marks_expire(struct store *store, struct error *error)
{
    return database_write(store, "DELETE FROM marks WHERE expires_ms <= ?", VALUES(INTEGER(clock_wall_ms())),
                          error);
}
