#include "storage/database/notifications.h"

#include "core/base/clock.h"
#include "storage/database/database.h"

#define KEEP_MS (7 * DAY_MS)

int store_notification_add(struct store *store, const char *webhook, const json_t *document,
                           struct error *error)
{
    AUTO_FREE char *text = json_print(document);
    const int64_t now_ms = clock_wall_ms();
    char id[TRACE_ID_SIZE];

    trace_make_id(id, now_ms);
    if (database_write(store, "INSERT INTO notifications VALUES (NULL, ?, ?, ?, ?)",
                       VALUES(TEXT(id), TEXT(webhook), INTEGER(now_ms), TEXT(text)), error) < 0 ||
        database_write(
            store,
            "DELETE FROM notifications WHERE webhook = ?1 AND seq <= (SELECT seq FROM notifications"
            " WHERE webhook = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)",
            VALUES(TEXT(webhook), INTEGER(MOST_NOTIFICATIONS)), error) < 0)
        return -1;
    return sqlite3_changes(database_connection(store));
}

int store_notification_next(struct store *store, const char *webhook, char id[TRACE_ID_SIZE], json_t **out,
                            struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store,
                                     "SELECT document, id FROM notifications"
                                     " WHERE webhook = ? AND json_valid(document) ORDER BY seq",
                                     VALUES(TEXT(webhook)), &row, error);

    if (found <= 0)
        return found;
    text_print(id, TRACE_ID_SIZE, "%s", (const char *)sqlite3_column_text(row, 1));
    return database_json(row, 0, out, error) < 0 ? -1 : 1;
}

int store_notification_delete(struct store *store, const char *id, struct error *error)
{
    return database_write(store, "DELETE FROM notifications WHERE id = ?", VALUES(TEXT(id)), error);
}

int store_notifications_expire(struct store *store, struct error *error)
{
    return database_write(store, "DELETE FROM notifications WHERE written_ms < ?",
                          VALUES(INTEGER(clock_wall_ms() - KEEP_MS)), error);
}
