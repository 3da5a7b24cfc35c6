/* Traces and their digests, one at a time. */
#include <sys/param.h>

#include "storage/database/database.h"

#define SELECT_TRACE "SELECT document, notes, owns_files FROM traces "
#define LIVE_STATES "('queued', 'running', 'collecting')"

/* At least 1 while there are files, so that empty ones are pruned too. */
static int64_t stored_bytes(const struct trace *trace)
{
    const bool on_disk = trace->owns_files && !trace->pruned_ms && json_array_size(trace->files) > 0;

    return on_disk ? MAX(files_total_bytes(trace->files), 1) : 0;
}

/* OR FAIL spares SQLite a journal for each statement; any failure undoes the whole transaction anyway. */
static int write_trace(struct store *store, const char *sql, const struct trace *trace, const char *key,
                       struct error *error)
{
    json_auto_t *json = trace_to_json(trace);
    AUTO_FREE char *document = json_print(json);
    AUTO_FREE char *notes = json_print(trace->notes);

    return database_write(store, sql,
                          VALUES(TEXT(trace->id), TEXT(trace_state_name(trace->state)), TEXT(trace->location),
                                 INTEGER(trace->owns_files), INTEGER(stored_bytes(trace)), TEXT(notes),
                                 TEXT(document), TEXT(trace->target), TEXT(trace_source_name(trace->source)),
                                 INTEGER(trace->created_ms), TEXT(key)),
                          error);
}

int store_trace_insert(struct store *store, const struct trace *trace, const char *key, struct error *error)
{
    const char *name;
    json_t *value;

    if (write_trace(store,
                    "INSERT OR FAIL INTO traces (id, state, location, owns_files, stored_bytes, notes, "
                    "document, target,"
                    " source, created_ms, idempotency_key) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    trace, key, error) < 0)
        return -1;
    json_object_foreach(trace->labels, name, value) {
        if (database_write(store,
                           "INSERT OR IGNORE INTO labels "
                           "SELECT seq, ? || ':' || ?, state, target, source FROM traces WHERE id = ?",
                           VALUES(TEXT(name), TEXT(json_string_value(value)), TEXT(trace->id)), error) < 0)
            return -1;
    }
    return 0;
}

int store_trace_update(struct store *store, const struct trace *trace, struct error *error)
{
    return write_trace(
        store,
        "UPDATE OR FAIL traces SET state = ?2, location = ?3, owns_files = ?4, stored_bytes = ?5, notes = ?6,"
        " document = ?7 WHERE id = ?1",
        trace, NULL, error);
}

int store_trace_delete(struct store *store, const char *id, struct error *error)
{
    return database_write(store, "DELETE FROM traces WHERE id = ?", VALUES(TEXT(id)), error);
}

static int find_trace(struct store *store, const char *sql, const struct value *values, struct trace **out,
                      struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_auto_t *document = NULL;
    const int found = database_query(store, sql, values, &row, error);

    if (found <= 0)
        return found;
    if (database_json(row, 0, &document, error) < 0)
        return -1;

    AUTO_TRACE struct trace *trace = trace_from_json(document);

    if (!trace)
        return FAIL(error, ERROR_STORAGE, "a record in the database is not a trace");
    if (database_json(row, 1, &trace->notes, error) < 0)
        return -1;
    trace->owns_files = sqlite3_column_int(row, 2);
    *out = TAKE(trace);
    return 1;
}

static int require_found(int found, const char *id, struct error *error)
{
    if (found == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no trace \"%.80s\"; GET /traces lists them", id);
    return found < 0 ? -1 : 0;
}

int store_trace_get(struct store *store, const char *id, struct trace **out, struct error *error)
{
    return require_found(find_trace(store, SELECT_TRACE "WHERE id = ?", VALUES(TEXT(id)), out, error), id,
                         error);
}

int store_trace_text(struct store *store, const char *id, char **out, enum trace_state *state,
                     struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, "SELECT state, document FROM traces WHERE id = ?",
                                     VALUES(TEXT(id)), &row, error);

    if (require_found(found, id, error) < 0)
        return -1;

    const char *name = (const char *)sqlite3_column_text(row, 0),
               *text = (const char *)sqlite3_column_text(row, 1);

    if (!name || !text)
        return FAIL(error, ERROR_STORAGE, "the record of trace %s cannot be read", id);
    *state = trace_state_named(name);
    *out = text_copy(text);
    return 0;
}

int store_trace_by_key(struct store *store, const char *key, int64_t since_ms, struct trace **out,
                       struct error *error)
{
    return find_trace(store,
                      SELECT_TRACE "WHERE idempotency_key = ? AND created_ms >= ? ORDER BY seq DESC LIMIT 1",
                      VALUES(TEXT(key), INTEGER(since_ms)), out, error);
}

int store_trace_at(struct store *store, const char *location, char id[TRACE_ID_SIZE], struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, "SELECT id FROM traces WHERE location = ? LIMIT 1",
                                     VALUES(TEXT(location)), &row, error);

    if (found > 0)
        text_print(id, TRACE_ID_SIZE, "%s", sqlite3_column_text(row, 0));
    return found;
}

int store_live_ids(struct store *store, json_t **out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_auto_t *ids = json_array();
    int found = database_query(
        store, "SELECT id FROM traces INDEXED BY traces_by_state WHERE state IN " LIVE_STATES " ORDER BY seq",
        NULL, &row, error);

    for (; found > 0; found = database_next(store, row, error))
        json_array_append_new(ids, json_text((const char *)sqlite3_column_text(row, 0)));
    if (found < 0)
        return -1;
    *out = TAKE(ids);
    return 0;
}

int store_digest_put(struct store *store, const char *id, const json_t *digest, struct error *error)
{
    AUTO_FREE char *text = json_print(digest);

    return database_write(store, "INSERT OR REPLACE INTO digests SELECT seq, ? FROM traces WHERE id = ?",
                          VALUES(TEXT(text), TEXT(id)), error);
}

int store_digest_get(struct store *store, const char *id, json_t **out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found =
        database_query(store, "SELECT digests.document FROM digests JOIN traces USING (seq) WHERE id = ?",
                       VALUES(TEXT(id)), &row, error);

    return found > 0 && database_json(row, 0, out, error) < 0 ? -1 : found;
}

int store_totals(struct store *store, struct store_totals *out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;

    if (database_query(store, "SELECT traces, stored_bytes FROM totals", NULL, &row, error) < 0)
        return -1;
    *out = (struct store_totals){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return 0;
}

int store_oldest_ended(struct store *store, bool with_files, struct trace **out, struct error *error)
{
    return find_trace(store,
                      with_files ? SELECT_TRACE "WHERE stored_bytes > 0 AND state NOT IN " LIVE_STATES
                                                " ORDER BY seq LIMIT 1"
                                 : SELECT_TRACE "WHERE state NOT IN " LIVE_STATES " ORDER BY seq LIMIT 1",
                      NULL, out, error);
}
