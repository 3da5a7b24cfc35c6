/* An incident is its document. The other columns repeat parts of it, to be searched by. */
#include "core/base/clock.h"
#include "storage/database/database.h"

#define KEEP_MS (90 * DAY_MS)

enum {
    MOST_INCIDENTS = 10000,
    MOST_OF_A_TARGET = 1000,
};

static int make_room(struct store *store, const char *target, struct error *error)
{
    if (database_write(store,
                       "DELETE FROM incidents WHERE target = ?1 AND seq <="
                       " (SELECT seq FROM incidents WHERE target = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)",
                       VALUES(TEXT(target), INTEGER(MOST_OF_A_TARGET)), error) < 0)
        return -1;
    return database_write(store, "DELETE FROM incidents WHERE seq <= (SELECT max(seq) FROM incidents) - ?",
                          VALUES(INTEGER(MOST_INCIDENTS)), error);
}

int store_incident_put(struct store *store, const char *cause, const json_t *incident, bool is_new,
                       struct error *error)
{
    const char *id = json_get_text(incident, "id"), *target = json_get_text(incident, "target");

    if (database_write(store,
                       "INSERT INTO incidents VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id)"
                       " DO UPDATE SET cause = ?4, lasting = ?5, written_ms = ?6, document = ?7",
                       VALUES(TEXT(id), TEXT(target), TEXT(json_get_text(incident, "kind")), TEXT(cause),
                              INTEGER(json_is_null(json_object_get(incident, "ended_at"))),
                              INTEGER(clock_wall_ms()), JSON(incident)),
                       error) < 0)
        return -1;
    return is_new ? make_room(store, target, error) : 0;
}

int store_incident_get(struct store *store, const char *id, json_t **out, struct error *error)
{
    const int found =
        database_document(store, "SELECT document FROM incidents WHERE id = ?", VALUES(TEXT(id)), out, error);

    return database_require(found, "incident", id, error);
}

int store_incident_by_cause(struct store *store, const char *target, const char *cause, json_t **out,
                            struct error *error)
{
    return database_document(store, "SELECT document FROM incidents WHERE target = ? AND cause = ?",
                             VALUES(TEXT(target), TEXT(cause)), out, error);
}

int store_incidents_of_attempt(struct store *store, const char *target, const char *attempt, json_t **out,
                               struct error *error)
{
    return database_documents(store,
                              "SELECT json_array(cause, json(document)) FROM incidents"
                              " WHERE target = ?1 AND cause > ?2 AND cause < ?2 || '~' ORDER BY seq",
                              VALUES(TEXT(target), TEXT(attempt)), out, error);
}

int store_incidents(struct store *store, const struct incident_filter *filter, json_t **documents,
                    int64_t *next_cursor, struct error *error)
{
#define PAGE_OF(rows)                                 \
    "SELECT document, seq FROM incidents WHERE " rows \
    " AND kind = coalesce(?2, kind) AND seq <= ?3 ORDER BY seq DESC"
    return database_page(store, filter->target ? PAGE_OF("target = ?1") : PAGE_OF("?1 IS NULL"),
                         VALUES(TEXT(filter->target), TEXT(filter->kind),
                                INTEGER(filter->cursor ? filter->cursor : INT64_MAX)),
                         filter->limit, documents, next_cursor, error);
}

int store_incidents_end_strays(struct store *store, struct error *error)
{
    return database_write(store,
                          "UPDATE incidents SET lasting = 0, document = json_set(document, '$.ended_at',"
                          " strftime('%Y-%m-%dT%H:%M:%fZ', written_ms / 1000.0, 'unixepoch')) WHERE lasting"
                          " AND substr(cause, 1, 26) NOT IN (SELECT id FROM attempts WHERE stage = 0)",
                          NULL, error);
}

int store_incidents_expire(struct store *store, struct error *error)
{
    return database_write(store, "DELETE FROM incidents WHERE written_ms < ? AND NOT lasting",
                          VALUES(INTEGER(clock_wall_ms() - KEEP_MS)), error);
}
