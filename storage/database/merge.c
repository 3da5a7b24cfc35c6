/* The statements are made from our own schema, so a new table or column needs no word here unless its rows
 * belong to another table's. */
#include "storage/database/database.h"

/* Each table, in the order of their making, and its columns other than seq. */
#define TABLES                                                                                             \
    "SELECT name,"                                                                                         \
    " (SELECT group_concat(name) FROM pragma_table_info(t.name, 'main') WHERE name != 'seq'),"             \
    " (SELECT group_concat('excluded.' || name) FROM pragma_table_info(t.name, 'main') WHERE name != "     \
    "'seq'),"                                                                                              \
    " EXISTS (SELECT 1 FROM pragma_table_info(t.name, 'main') WHERE name = 'seq'),"                        \
    " EXISTS (SELECT 1 FROM pragma_foreign_key_list(t.name, 'main') WHERE \"table\" = 'traces')"           \
    " FROM main.sqlite_master AS t WHERE type = 'table' AND name != 'totals' AND name NOT GLOB 'sqlite_*'" \
    " ORDER BY rowid"

/* A trace has another seq in each database. */
#define SEQS "(SELECT a.seq AS seq, b.seq AS ours FROM newer.traces AS a JOIN main.traces AS b USING (id))"

int store_open_copy(const char *path, struct store **out, struct error *error)
{
    struct store *checked;

    if (store_open(path, STORE_ORIGINAL, &checked, error) < 0)
        return -1;
    store_free(checked);
    return store_open(path, STORE_WRITER, out, error);
}

static void add_table(struct buffer *script, sqlite3_stmt *row)
{
    const char *table = (const char *)sqlite3_column_text(row, 0),
               *columns = (const char *)sqlite3_column_text(row, 1),
               *new_values = (const char *)sqlite3_column_text(row, 2);
    const bool is_numbered = sqlite3_column_int(row, 3), is_of_traces = sqlite3_column_int(row, 4);

    if (is_of_traces)
        buffer_print(script,
                     "DELETE FROM main.%s WHERE seq IN (SELECT ours FROM " SEQS ");"
                     "INSERT OR REPLACE INTO main.%s (seq, %s) SELECT ours, %s FROM newer.%s JOIN " SEQS
                     " USING (seq);",
                     table, table, columns, columns, table);
    else if (is_numbered) /* A record keeps its place in the history. */
        buffer_print(script,
                     "INSERT INTO main.%s (%s) SELECT %s FROM newer.%s WHERE true ORDER BY seq"
                     " ON CONFLICT (id) DO UPDATE SET (%s) = (%s);",
                     table, columns, columns, table, columns, new_values);
    else
        buffer_print(script, "INSERT OR REPLACE INTO main.%s (%s) SELECT %s FROM newer.%s;", table, columns,
                     columns, table);
}

static int write_script(struct store *store, struct buffer *script, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    int found = database_query(store, TABLES, NULL, &row, error);

    /* The pieces of two recordings of one attempt don't fit together. */
    buffer_print(script, "BEGIN; DELETE FROM main.facts WHERE attempt IN (SELECT id FROM newer.attempts);"
                         "DELETE FROM main.data_dir WHERE path IN (SELECT path FROM newer.data_dir);");
    for (; found > 0; found = database_next(store, row, error))
        add_table(script, row);
    buffer_print(script, "COMMIT");
    return found;
}

static int attach(struct store *store, const char *path, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;

    return database_query(store, "ATTACH ? AS newer", VALUES(TEXT(path)), &row, error);
}

/* SQLite puts a whole table aside as it copies into one with triggers, which must not be in memory. */
int store_merge(struct store *store, const char *newer_path, struct error *error)
{
    AUTO_BUFFER struct buffer script = {0};

    if (database_script(store, "PRAGMA temp_store = FILE", error) < 0 ||
        write_script(store, &script, error) < 0 || attach(store, newer_path, error) < 0)
        return -1;

    const int result = database_script(store, script.data, error);

    if (result < 0)
        sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_exec(store->connection, "DETACH newer", NULL, NULL, NULL);
    return result;
}

int64_t store_rows_written(const struct store *store)
{
    return sqlite3_total_changes(store->connection);
}
