/* A connection to SQLite, for the files in storage/ that hold SQL. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>

#include "core/base/buffer.h"
#include "storage/database/store.h"

/* A page ends early at this size: a trace of many hosts is large, and is parsed whole. */
#define PAGE_BYTES (2 << 20)

struct store {
    sqlite3 *connection;
    char *path;
    struct prepared *prepared;
    bool is_set_up;
    atomic_bool damaged;
    bool writing;
    struct error spoiled; /* the first failure since the transaction began */
};

/* Values are always bound, never spliced into SQL. */
struct value {
    bool is_text;
    const char *text; /* NULL binds NULL */
    int64_t integer;
    const struct buffer *blob; /* or NULL */
    const json_t *json;        /* or NULL */
};

#define TEXT(x) ((struct value){.is_text = true, .text = (x)})
#define INTEGER(x) ((struct value){.integer = (x)})
#define BLOB(x) ((struct value){.blob = (x)})
#define JSON(x) ((struct value){.json = (x)})
#define VALUES(...) ((const struct value[]){__VA_ARGS__})
#define AUTO_ROW AUTO(database_release_row)

/* Runs a query up to its first row: 1 if there is one, 0 if not, or -1. sql must be a constant,
 * since its address finds the prepared statement again. values may be NULL if it has no parameter. */
int database_query(struct store *store, const char *sql, const struct value *values, sqlite3_stmt **row,
                   struct error *error);
int database_next(struct store *store, sqlite3_stmt *row, struct error *error);
void database_release_row(sqlite3_stmt **row);

/* The same, for the first column of the first row; out is unchanged if there is none. */
int database_integer(struct store *store, const char *sql, const struct value *values, int64_t *out,
                     struct error *error);
int database_id(struct store *store, const char *sql, const struct value *values, char id[TRACE_ID_SIZE],
                struct error *error);

/* Turns what a query for a "trace", a "run" or an "incident" returned into 0 or a failure. */
int database_require(int found, const char *what, const char *id, struct error *error);

/* Runs a statement in the open transaction, beginning one if need be. */
int database_write(struct store *store, const char *sql, const struct value *values, struct error *error);

int database_script(struct store *store, const char *sql, struct error *error);

/* Fails with SQLite's last error. */
int database_fail(struct store *store, struct error *error);
const char *database_advice(int code);

/* Makes an empty file, unless there is one, for SQLite to fill: its own would be open to other users. Its
 * logs get the same permissions. A failure is left for SQLite to report. */
void database_create_file(const char *path);

/* Parses a column, which we wrote; if it is not JSON, the database is damaged. */
int database_json(sqlite3_stmt *row, int column, json_t **out, struct error *error);

/* For queries whose first column is JSON: 1 and that of the first row, or 0; an array of all; and a page of
 * them, with the second column of the row after it, or 0. */
int database_document(struct store *store, const char *sql, const struct value *values, json_t **out,
                      struct error *error);
int database_documents(struct store *store, const char *sql, const struct value *values, json_t **out,
                       struct error *error);
int database_page(struct store *store, const char *sql, const struct value *values, size_t limit,
                  json_t **out, int64_t *next_cursor, struct error *error);

/* Checks that the database is ours and no newer than we are, and brings its schema up to date. */
int schema_check(struct store *store, struct error *error);
int schema_migrate(struct store *store, struct error *error);

#define LIVE_STATES "('queued', 'running', 'collecting')"

/* The row's trace, as a document. The query must begin with SELECT_TRACE. */
#define SELECT_TRACE                                                                                        \
    "SELECT document, notes, owns_files, seq, EXISTS (SELECT 1 FROM progress WHERE seq = traces.seq) FROM " \
    "traces "
int database_trace_document(struct store *store, sqlite3_stmt *row, json_t **out, struct error *error);
