#include "storage/database/runs.h"

#include "core/base/clock.h"
#include "storage/database/database.h"

enum {
    MOST_RUNS = 100000,
};

#define RUN_OF(id) "coalesce((SELECT run FROM attempts WHERE id = " id "), " id ")"

int store_run_delete(struct store *store, const char *id, struct error *error)
{
    if (database_write(store, "DELETE FROM facts WHERE attempt IN (SELECT id FROM attempts WHERE run = ?)",
                       VALUES(TEXT(id)), error) < 0 ||
        database_write(store, "DELETE FROM attempts WHERE run = ?", VALUES(TEXT(id)), error) < 0)
        return -1;
    return database_write(store, "DELETE FROM runs WHERE id = ?", VALUES(TEXT(id)), error);
}

int store_run_put(struct store *store, const json_t *run, struct error *error)
{
    char oldest[TRACE_ID_SIZE];
    struct error failure; /* it spoils the commit */

    if (database_write(
            store, "INSERT INTO runs VALUES (NULL, ?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET document = ?3",
            VALUES(TEXT(json_get_text(run, "id")), TEXT(json_get_text(run, "target")), JSON(run)), error) < 0)
        return -1;

    const int found =
        database_id(store,
                    "SELECT id FROM runs WHERE seq <= (SELECT max(seq) FROM runs) - ?1 AND NOT EXISTS"
                    " (SELECT 1 FROM attempts WHERE run = runs.id AND stage = ?2) LIMIT 1",
                    VALUES(INTEGER(MOST_RUNS), INTEGER(KEPT_LIVE)), oldest, error ? error : &failure);

    return found > 0 ? store_run_delete(store, oldest, error) : found;
}

int store_attempt_put(struct store *store, const char *run, const json_t *attempt, enum keeping stage,
                      struct error *error)
{
    return database_write(
        store,
        "INSERT INTO attempts VALUES (NULL, ?1, ?2, ?3, 0, ?4)"
        " ON CONFLICT (id) DO UPDATE SET run = ?2, stage = ?3, document = ?4",
        VALUES(TEXT(json_get_text(attempt, "id")), TEXT(run), INTEGER(stage), JSON(attempt)), error);
}

int store_run_get(struct store *store, const char *id, json_t **out, struct error *error)
{
    const int found = database_document(store, "SELECT document FROM runs WHERE id = " RUN_OF("?1"),
                                        VALUES(TEXT(id)), out, error);

    return database_require(found, "run", id, error);
}

int store_runs(struct store *store, const char *target, int64_t cursor, size_t limit, json_t **documents,
               int64_t *next_cursor, struct error *error)
{
#define PAGE_OF(rows) "SELECT document, seq FROM runs WHERE " rows " AND seq <= ?2 ORDER BY seq DESC"
    return database_page(store, target ? PAGE_OF("target = ?1") : PAGE_OF("?1 IS NULL"),
                         VALUES(TEXT(target), INTEGER(cursor ? cursor : INT64_MAX)), limit, documents,
                         next_cursor, error);
}

int store_last_run(struct store *store, const char *target, const char *other_than, char id[TRACE_ID_SIZE],
                   struct error *error)
{
    return database_id(store, "SELECT id FROM runs WHERE target = ? AND id != ? ORDER BY seq DESC",
                       VALUES(TEXT(target), TEXT(other_than)), id, error);
}

int store_attempts(struct store *store, const char *run, json_t **out, struct error *error)
{
    return database_documents(store, "SELECT document FROM attempts WHERE run = ? ORDER BY seq",
                              VALUES(TEXT(run)), out, error);
}

int store_last_attempt(struct store *store, const char *run, json_t **out, struct error *error)
{
    return database_document(
        store,
        "SELECT json_set(document, '$.number', (SELECT count(*) FROM attempts WHERE run = ?1))"
        " FROM attempts WHERE run = ?1 ORDER BY seq DESC",
        VALUES(TEXT(run)), out, error);
}

int store_recorded_attempts(struct store *store, const char *run, json_t **out, struct error *error)
{
    return database_documents(store,
                              "SELECT json_array(id) FROM attempts WHERE run = ? AND stage < ? ORDER BY seq",
                              VALUES(TEXT(run), INTEGER(KEPT_DROPPED)), out, error);
}

int store_live_attempts(struct store *store, json_t **out, struct error *error)
{
    return database_documents(
        store,
        "SELECT json_array(attempts.id, run, target) FROM attempts JOIN runs ON runs.id = run"
        " WHERE stage = ? ORDER BY attempts.seq",
        VALUES(INTEGER(KEPT_LIVE)), out, error);
}

int store_oldest_attempt(struct store *store, enum keeping stage, char id[TRACE_ID_SIZE], struct error *error)
{
    return database_id(store, "SELECT id FROM attempts WHERE stage = ? ORDER BY seq", VALUES(INTEGER(stage)),
                       id, error);
}

int store_facts_bytes(struct store *store, int64_t *bytes, struct error *error)
{
    return database_integer(store, "SELECT coalesce(sum(bytes), 0) FROM attempts WHERE stage IN (?, ?)",
                            VALUES(INTEGER(KEPT_PACKED), INTEGER(KEPT_COARSE)), bytes, error);
}

#define LAST_SERIAL "(SELECT coalesce(max(serial), 0) FROM facts WHERE attempt = ?1)"

int store_facts_add(struct store *store, const char *attempt, const char *lines, struct error *error)
{
    return database_write(store, "INSERT INTO facts VALUES (?1, " LAST_SERIAL " + 1, ?2)",
                          VALUES(TEXT(attempt), TEXT(lines)), error);
}

int store_facts_read(struct store *store, const char *attempt,
                     void (*take)(void *context, const void *piece, size_t size), void *context,
                     int64_t *last, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    int found = database_query(store, "SELECT data, serial FROM facts WHERE attempt = ? ORDER BY serial",
                               VALUES(TEXT(attempt)), &row, error);

    for (*last = 0; found > 0; found = database_next(store, row, error)) {
        const void *piece = sqlite3_column_blob(row, 0);

        take(context, piece ? piece : "", (size_t)sqlite3_column_bytes(row, 0));
        *last = sqlite3_column_int64(row, 1);
    }
    return found;
}

int store_facts_replace(struct store *store, const char *attempt, int64_t last, const struct buffer *piece,
                        enum keeping stage, struct error *error)
{
    const struct value *values = VALUES(TEXT(attempt), INTEGER(last), BLOB(piece), INTEGER(stage));

    if (database_write(store,
                       "UPDATE attempts SET stage = ?4, bytes = coalesce(length(?3), 0)"
                       " WHERE id = ?1 AND stage > 0 AND " LAST_SERIAL " <= ?2",
                       values, error) < 0 ||
        database_write(store, "DELETE FROM facts WHERE attempt = ?1 AND serial <= ?2", values, error) < 0)
        return -1;
    return database_write(store,
                          "INSERT INTO facts SELECT ?1, 0, ?3 WHERE length(?3) > 0"
                          " AND EXISTS (SELECT 1 FROM attempts WHERE id = ?1)",
                          values, error);
}

/* What happened during a run. A record names the attempt that was then taken for the run. */

#define OF_RUN "target = ?1 AND json_extract(document, '$.run') IN (SELECT id FROM attempts WHERE run = ?2)"
#define NEWEST " ORDER BY seq DESC LIMIT 100"

int store_run_incidents(struct store *store, const json_t *run, json_t **out, struct error *error)
{
    return database_documents(
        store, "SELECT json_set(document, '$.stacks', NULL) FROM incidents WHERE " OF_RUN NEWEST,
        VALUES(TEXT(json_get_text(run, "target")), TEXT(json_get_text(run, "id"))), out, error);
}

/* The times spare it the documents of most other traces. One may have waited in line for the run. */
int store_run_traces(struct store *store, const json_t *run, json_t **out, struct error *error)
{
    const int64_t began_ms = time_from_json(json_object_get(run, "began_at"));

    return database_documents(
        store,
        "SELECT json_object('id', id, 'started_at', json_extract(document, '$.started_at'),"
        " 'stopped_at', json_extract(document, '$.stopped_at')) FROM traces"
        " WHERE created_ms BETWEEN ?3 AND ?4 AND " OF_RUN
        " AND json_extract(document, '$.started_at') IS NOT NULL" NEWEST,
        VALUES(TEXT(json_get_text(run, "target")), TEXT(json_get_text(run, "id")), INTEGER(began_ms - DAY_MS),
               INTEGER(began_ms + json_get_integer(run, "wall_ms") + MINUTE_MS)),
        out, error);
}
