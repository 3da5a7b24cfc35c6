/* Pages of history, at a cost that does not grow with it. There are few states and sources, so the next
 * match is the newest among one index seek for each pair of them that the filter admits. Only a search
 * for words has to look at every trace. */
#include "storage/database/database.h"

#define NEWEST "seq <= ?1 ORDER BY seq DESC LIMIT 1"
#define NEWEST_OF_PAIRS(rows)                                                                             \
    "SELECT max((SELECT seq FROM " rows " state = s.column1 AND source = o.column1 AND " NEWEST "))"      \
    " FROM (VALUES ('queued'), ('running'), ('collecting'), ('succeeded'), ('failed'), ('cancelled')) s," \
    " (VALUES ('api'), ('job'), ('alert'), ('rule'), ('import')) o"                                       \
    " WHERE s.column1 = coalesce(?2, s.column1) AND o.column1 = coalesce(?3, o.column1)"

/* A label is stored as KEY:VALUE, and shown as KEY=VALUE. */
#define TEXT_OF_TRACE                                                                                     \
    "id || ' ' || target || ' ' ||"                                                                       \
    " coalesce(json_extract(document, '$.options.session_id'), json_extract(document, '$.request.file')," \
    " json_extract(document, '$.request.location'), '') || ' ' ||"                                        \
    " coalesce((SELECT group_concat(label, ' ') FROM labels WHERE seq = traces.seq), '')"
#define PLAIN(text) "replace(lower(" text "), '=', ':')"
#define NEWEST_WITH_WORDS                                                                        \
    "SELECT seq FROM traces WHERE state = coalesce(?2, state) AND source = coalesce(?3, source)" \
    " AND target = coalesce(?4, target)"                                                         \
    " AND (?5 IS NULL OR EXISTS (SELECT 1 FROM labels WHERE seq = traces.seq AND label = ?5))"   \
    " AND NOT EXISTS (SELECT 1 FROM (SELECT value AS word FROM json_each(?6))"                   \
    " WHERE NOT instr(" PLAIN(TEXT_OF_TRACE) ", " PLAIN("word") ")) AND " NEWEST

static const char *query_for(const struct history_filter *filter)
{
    if (filter->words)
        return NEWEST_WITH_WORDS;
    if (filter->label && filter->target)
        return NEWEST_OF_PAIRS("labels INDEXED BY labels_by_target WHERE label = ?5 AND target = ?4 AND");
    if (filter->label)
        return NEWEST_OF_PAIRS("labels INDEXED BY labels_by_state WHERE label = ?5 AND");
    if (filter->target)
        return NEWEST_OF_PAIRS("traces INDEXED BY traces_by_target WHERE target = ?4 AND");
    if (filter->state || filter->source)
        return NEWEST_OF_PAIRS("traces INDEXED BY traces_by_state WHERE");
    return "SELECT seq FROM traces WHERE " NEWEST;
}

/* Lowers seq to the next trace that matches: 1 if there is one, 0 if not, or -1. */
static int next_match(struct store *store, const struct history_filter *filter, int64_t *seq,
                      struct error *error)
{
    const int64_t from = *seq;

    *seq = 0;
    if (database_integer(store, query_for(filter),
                         VALUES(INTEGER(from), TEXT(filter->state), TEXT(filter->source),
                                TEXT(filter->target), TEXT(filter->label), TEXT(filter->words)),
                         seq, error) < 0)
        return -1;
    return *seq > 0;
}

static int add_document(struct store *store, int64_t seq, json_t *documents, size_t *bytes,
                        struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_t *document = NULL;
    const int found = database_query(store, SELECT_TRACE "WHERE seq = ?", VALUES(INTEGER(seq)), &row, error);

    if (found < 0 || database_trace_document(store, row, &document, error) < 0)
        return -1;
    *bytes += (size_t)sqlite3_column_bytes(row, 0);
    return json_array_append_new(documents, document);
}

int store_history(struct store *store, const struct history_filter *filter, json_t **documents,
                  int64_t *next_cursor, struct error *error)
{
    AUTO_ROW sqlite3_stmt *snapshot = NULL; /* while it is open, every read sees the same moment */
    json_auto_t *page = json_array();
    int64_t seq = filter->cursor ? filter->cursor : INT64_MAX;
    size_t bytes = 0;
    int found;

    if (database_query(store, "SELECT 1 FROM totals", NULL, &snapshot, error) < 0)
        return -1;
    while ((found = next_match(store, filter, &seq, error)) > 0 && json_array_size(page) < filter->limit &&
           bytes < PAGE_BYTES)
        if (add_document(store, seq--, page, &bytes, error) < 0)
            return -1;
    if (found < 0)
        return -1;
    *documents = TAKE(page);
    *next_cursor = found ? seq : 0;
    return 0;
}
