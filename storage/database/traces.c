/* Traces and their digests, one at a time. */
#include "storage/database/database.h"

#define SEQ_OF_ID "coalesce((SELECT seq FROM traces WHERE id = ?1), (SELECT seq FROM aliases WHERE id = ?1))"

enum column {
    COLUMN_DOCUMENT,
    COLUMN_NOTES,
    COLUMN_OWNS_FILES,
    COLUMN_SEQ,
    COLUMN_HAS_PROGRESS
};

static int write_alias(struct store *store, const char *id, const struct host *host, struct error *error)
{
    if (!host->alias || text_equal(host->alias, id))
        return 0;
    return database_write(store, "INSERT OR IGNORE INTO aliases SELECT ?, seq FROM traces WHERE id = ?",
                          VALUES(TEXT(host->alias), TEXT(id)), error);
}

/* OR FAIL spares SQLite a journal for each statement; any failure undoes the whole transaction anyway. */
static int write_trace(struct store *store, const char *sql, const struct trace *trace, const char *key,
                       struct error *error)
{
    json_auto_t *document = trace_to_json(trace), *notes = trace_notes_to_json(trace);
    const int64_t stored_bytes = trace_state_ended(trace->state) ? trace_own_bytes(trace) : 0;

    if (database_write(store, sql,
                       VALUES(TEXT(trace->id), TEXT(trace_state_name(trace->state)), TEXT(trace->location),
                              INTEGER(trace->owns_files), INTEGER(stored_bytes), JSON(notes), JSON(document),
                              TEXT(trace->target), TEXT(trace_source_name(trace->source)),
                              INTEGER(trace->created_ms), TEXT(key)),
                       error) < 0)
        return -1;
    FOREACH_HOST(host, &trace->hosts) {
        if (write_alias(store, trace->id, host, error) < 0)
            return -1;
    }
    return 0;
}

int store_trace_insert(struct store *store, const struct trace *trace, const char *key, struct error *error)
{
    if (write_trace(store,
                    "INSERT OR FAIL INTO traces (id, state, location, owns_files, stored_bytes, notes,"
                    " document, target, source, created_ms, idempotency_key) VALUES (?, ?, ?, ?, ?, ?, ?, ?, "
                    "?, ?, ?)",
                    trace, key, error) < 0)
        return -1;
    FOREACH_MEMBER(name, value, trace->labels) {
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
    if (database_write(store, "DELETE FROM progress WHERE seq = " SEQ_OF_ID, VALUES(TEXT(trace->id)), error) <
        0)
        return -1;
    return write_trace(
        store,
        "UPDATE OR FAIL traces SET state = ?2, location = ?3, owns_files = ?4, stored_bytes = ?5, notes = ?6,"
        " document = ?7 WHERE id = ?1",
        trace, NULL, error);
}

int store_trace_progress(struct store *store, const char *id, const struct progress *progress,
                         struct error *error)
{
    json_t *hosts = json_array(), *files = json_array();
    json_auto_t *json = json_pack("{so so}", "hosts", hosts, "files", files);

    for (size_t i = 0; i < progress->host_count; i++) {
        json_t *host = host_to_json(progress->hosts[i]);

        json_object_update_new(host, host_notes_to_json(progress->hosts[i]));
        json_array_append_new(hosts, host);
        if (write_alias(store, id, progress->hosts[i], error) < 0)
            return -1;
    }
    for (size_t i = 0; i < progress->file_count; i++)
        json_array_append_new(files, file_to_json(progress->files[i]));
    return database_write(store,
                          "INSERT OR FAIL INTO progress SELECT seq,"
                          " coalesce((SELECT max(serial) FROM progress WHERE seq = traces.seq), 0) + 1, ?"
                          " FROM traces WHERE id = ?",
                          VALUES(JSON(json), TEXT(id)), error);
}

int store_trace_delete(struct store *store, const char *id, struct error *error)
{
    return database_write(store, "DELETE FROM traces WHERE seq = " SEQ_OF_ID, VALUES(TEXT(id)), error);
}

static int apply_progress(struct store *store, int64_t seq, struct trace *trace, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    int found = database_query(store, "SELECT document FROM progress WHERE seq = ? ORDER BY serial",
                               VALUES(INTEGER(seq)), &row, error);

    for (; found > 0; found = database_next(store, row, error)) {
        json_auto_t *progress = NULL;

        if (database_json(row, 0, &progress, error) < 0)
            return -1;
        FOREACH_ITEM(host, json_object_get(progress, "hosts")) {
            host_notes_from_json(hosts_put_json(&trace->hosts, host), host);
        }
        file_list_put_json(&trace->files, json_object_get(progress, "files"));
    }
    return found;
}

/* The row is still open while the progress is read, so both are of the same moment. */
static int read_trace(struct store *store, sqlite3_stmt *row, struct trace **out, struct error *error)
{
    json_auto_t *document = NULL, *notes = NULL;

    if (database_json(row, COLUMN_DOCUMENT, &document, error) < 0 ||
        database_json(row, COLUMN_NOTES, &notes, error) < 0)
        return -1;

    AUTO_TRACE struct trace *trace = trace_from_json(document, notes);

    if (!trace)
        return FAIL(error, ERROR_STORAGE, "a record in the database is not a trace");
    trace->owns_files = sqlite3_column_int(row, COLUMN_OWNS_FILES);
    if (sqlite3_column_int(row, COLUMN_HAS_PROGRESS) &&
        apply_progress(store, sqlite3_column_int64(row, COLUMN_SEQ), trace, error) < 0)
        return -1;
    *out = TAKE(trace);
    return 0;
}

int database_trace_document(struct store *store, sqlite3_stmt *row, json_t **out, struct error *error)
{
    AUTO_TRACE struct trace *trace = NULL;

    if (!sqlite3_column_int(row, COLUMN_HAS_PROGRESS))
        return database_json(row, COLUMN_DOCUMENT, out, error);
    if (read_trace(store, row, &trace, error) < 0)
        return -1;
    *out = trace_to_json(trace);
    return 0;
}

static int find_trace(struct store *store, const char *sql, const struct value *values, struct trace **out,
                      struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(store, sql, values, &row, error);

    return found > 0 && read_trace(store, row, out, error) < 0 ? -1 : found;
}

int store_trace_get(struct store *store, const char *id, struct trace **out, struct error *error)
{
    return database_require(
        find_trace(store, SELECT_TRACE "WHERE seq = " SEQ_OF_ID, VALUES(TEXT(id)), out, error), "trace", id,
        error);
}

int store_trace_exists(struct store *store, const char *id, struct error *error)
{
    int64_t seq;

    return database_integer(store, "SELECT seq FROM traces WHERE seq = " SEQ_OF_ID, VALUES(TEXT(id)), &seq,
                            error);
}

static int print_with_progress(struct store *store, const char *id, char **out, struct error *error)
{
    AUTO_TRACE struct trace *trace = NULL;

    if (store_trace_get(store, id, &trace, error) < 0)
        return -1;

    json_auto_t *document = trace_to_json(trace);

    *out = json_print(document);
    return 0;
}

int store_trace_text(struct store *store, const char *id, struct trace_text *out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(
        store,
        "SELECT id, state, iif(EXISTS (SELECT 1 FROM progress WHERE seq = traces.seq), '', document)"
        " FROM traces WHERE seq = " SEQ_OF_ID,
        VALUES(TEXT(id)), &row, error);

    if (database_require(found, "trace", id, error) < 0)
        return -1;

    const char *own_id = (const char *)sqlite3_column_text(row, 0),
               *state = (const char *)sqlite3_column_text(row, 1),
               *text = (const char *)sqlite3_column_text(row, 2);

    if (!own_id || !state || !text)
        return FAIL(error, ERROR_STORAGE, "the record of trace %s cannot be read", id);
    TEXT_PRINT(out->id, "%s", own_id);
    out->state = trace_state_named(state);
    if (!*text)
        return print_with_progress(store, id, &out->text, error);
    out->text = text_copy(text);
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
    return database_id(store, "SELECT id FROM traces WHERE location = ?", VALUES(TEXT(location)), id, error);
}

int store_live_ids(struct store *store, json_t **out, struct error *error)
{
    const int found =
        database_document(store,
                          "SELECT json_group_array(id) FROM (SELECT id FROM traces"
                          " INDEXED BY traces_by_state WHERE state IN " LIVE_STATES " ORDER BY seq)",
                          NULL, out, error);

    return found < 0 ? -1 : 0;
}

int store_digest_put(struct store *store, const char *id, const json_t *digest, struct error *error)
{
    return database_write(store, "INSERT OR REPLACE INTO digests SELECT seq, ? FROM traces WHERE id = ?",
                          VALUES(JSON(digest), TEXT(id)), error);
}

int store_digest_get(struct store *store, const char *id, json_t **out, struct error *error)
{
    return database_document(store, "SELECT document FROM digests WHERE seq = " SEQ_OF_ID, VALUES(TEXT(id)),
                             out, error);
}

int store_totals(struct store *store, struct store_totals *out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;

    if (database_query(store, "SELECT traces, stored_bytes FROM totals", NULL, &row, error) < 0)
        return -1;
    *out = (struct store_totals){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return 0;
}

int store_oldest_ended(struct store *store, bool with_files, int64_t *position, struct trace **out,
                       struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    const int found = database_query(
        store,
        with_files ? SELECT_TRACE "WHERE seq > ? AND stored_bytes > 0 AND state NOT IN " LIVE_STATES
                                  " ORDER BY seq LIMIT 1"
                   : SELECT_TRACE "WHERE seq > ? AND state NOT IN " LIVE_STATES " ORDER BY seq LIMIT 1",
        VALUES(INTEGER(*position)), &row, error);

    if (found <= 0)
        return found;
    *position = sqlite3_column_int64(row, COLUMN_SEQ);
    return read_trace(store, row, out, error) < 0 ? -1 : 1;
}
