/* Pages of history. Each filter has an index in order of age, and they take turns to skip ahead to
 * the next trace that might match. So a page costs about what its rarest filter does, however long
 * the history is; a query planner would have to guess which one that is. */
#include "storage/database.h"

#define NEWEST_UP_TO "seq <= ?1 ORDER BY seq DESC LIMIT 1"

enum {
    FILTERS = 4
};

struct seek {
    const char *sql, *value;
};

static size_t plan_seeks(const struct history_filter *filter, struct seek *seeks)
{
    const struct seek columns[FILTERS] = {
        {"SELECT seq FROM traces WHERE state = ?2 AND " NEWEST_UP_TO, filter->state},
        {"SELECT seq FROM traces WHERE target = ?2 AND " NEWEST_UP_TO, filter->target},
        {"SELECT seq FROM traces WHERE source = ?2 AND " NEWEST_UP_TO, filter->source},
        {"SELECT seq FROM labels WHERE label = ?2 AND " NEWEST_UP_TO, filter->label},
    };
    size_t count = 0;

    for (size_t i = 0; i < FILTERS; i++)
        if (columns[i].value)
            seeks[count++] = columns[i];
    if (count == 0)
        seeks[count++] = (struct seek){"SELECT seq FROM traces WHERE " NEWEST_UP_TO};
    return count;
}

/* Lowers seq to the next trace that every filter agrees on: 1 if there is one, 0 if not, or -1. */
static int next_match(struct store *store, const struct seek *seeks, size_t count, int64_t *seq,
                      struct error *error)
{
    for (size_t i = 0, agreeing = 0; agreeing < count; i = (i + 1) % count) {
        const int64_t before = *seq;
        const int found =
            database_integer(store, seeks[i].sql, VALUES(INTEGER(before), TEXT(seeks[i].value)), seq, error);

        if (found <= 0)
            return found;
        agreeing = *seq == before ? agreeing + 1 : 1;
    }
    return 1;
}

static int add_document(struct store *store, int64_t seq, json_t *documents, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_t *document = NULL;
    const int found =
        database_query(store, "SELECT document FROM traces WHERE seq = ?", VALUES(INTEGER(seq)), &row, error);

    if (found < 0 || database_json(row, 0, &document, error) < 0)
        return -1;
    return json_array_append_new(documents, document);
}

int store_history(struct store *store, const struct history_filter *filter, json_t **documents,
                  int64_t *next_cursor, struct error *error)
{
    struct seek seeks[FILTERS];
    const size_t count = plan_seeks(filter, seeks);
    AUTO_ROW sqlite3_stmt *snapshot = NULL; /* while it is open, every read sees the same moment */
    json_auto_t *page = json_array();
    int64_t seq = filter->cursor ? filter->cursor : INT64_MAX;
    int found;

    if (database_query(store, "SELECT 1 FROM totals", NULL, &snapshot, error) < 0)
        return -1;
    while ((found = next_match(store, seeks, count, &seq, error)) > 0 &&
           json_array_size(page) < filter->limit)
        if (add_document(store, seq--, page, error) < 0)
            return -1;
    if (found < 0)
        return -1;
    *documents = TAKE(page);
    *next_cursor = found ? seq : 0;
    return 0;
}
