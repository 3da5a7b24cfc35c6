/* The tables that need only a few statements each: marks, rules and the outbox. */
#include "core/base/clock.h"
#include "storage/database/database.h"

#define OUTBOX_MS (7 * DAY_MS)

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
    const int found = database_document(
        store,
        "SELECT json_group_object(substr(name, length(?1) + 2), value) FROM marks"
        " WHERE name > ?1 || '/' AND name < ?1 || '0' AND expires_ms > ?2", /* '0' follows '/' */
        VALUES(TEXT(group), INTEGER(clock_wall_ms())), out, error);

    return found < 0 ? -1 : 0;
}

int store_marks_expire(struct store *store, struct error *error)
{
    return database_write(store, "DELETE FROM marks WHERE expires_ms <= ?", VALUES(INTEGER(clock_wall_ms())),
                          error);
}

int store_rule_put(struct store *store, const json_t *rule, struct error *error)
{
    return database_write(store, "INSERT OR REPLACE INTO rules VALUES (?, ?)",
                          VALUES(TEXT(json_get_text(rule, "name")), JSON(rule)), error);
}

int store_rule_delete(struct store *store, const char *name, struct error *error)
{
    return database_write(store, "DELETE FROM rules WHERE name = ?", VALUES(TEXT(name)), error);
}

int store_rules(struct store *store, json_t **out, struct error *error)
{
    return database_documents(store, "SELECT document FROM rules ORDER BY name", NULL, out, error);
}

int store_notification_add(struct store *store, const char *webhook, const json_t *document,
                           struct error *error)
{
    const int64_t now_ms = clock_wall_ms();
    char id[TRACE_ID_SIZE];

    trace_make_id(id, now_ms);
    if (database_write(store, "INSERT INTO notifications VALUES (NULL, ?, ?, ?, ?)",
                       VALUES(TEXT(id), TEXT(webhook), INTEGER(now_ms), JSON(document)), error) < 0 ||
        database_write(
            store,
            "DELETE FROM notifications WHERE webhook = ?1 AND seq <= (SELECT seq FROM notifications"
            " WHERE webhook = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)",
            VALUES(TEXT(webhook), INTEGER(MOST_NOTIFICATIONS)), error) < 0)
        return -1;
    return sqlite3_changes(store->connection);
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
                          VALUES(INTEGER(clock_wall_ms() - OUTBOX_MS)), error);
}
