#include "core/clock.h"
#include "storage/database.h"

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

int store_mark_sum(struct store *store, const char *group, int64_t *sum, struct error *error)
{
    /* '0' is the character after '/'. */
    return database_integer(
        store, "SELECT sum(value) FROM marks WHERE name > ?1 || '/' AND name < ?1 || '0' AND expires_ms > ?2",
        VALUES(TEXT(group), INTEGER(clock_wall_ms())), sum, error);
}

int store_marks_expire(struct store *store, struct error *error)
{
    return database_write(store, "DELETE FROM marks WHERE expires_ms <= ?", VALUES(INTEGER(clock_wall_ms())),
                          error);
}
