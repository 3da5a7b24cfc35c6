/* The lists that come in pages: traces, runs and incidents. */
#include <inttypes.h>
#include <string.h>

#include "api/routes.h"
#include "storage/database/runs.h"

struct query {
    const char *target, *state, *source, *label, *search, *kind;
    int64_t limit, cursor;
};

static int reply_page(struct exchange *exchange, const char *name, json_t *documents, int64_t next)
{
    return reply_take_json(
        exchange, 200,
        json_pack("{so so?}", name, documents, "next_cursor", next ? json_sprintf("%" PRId64, next) : NULL));
}

const struct field history_query[] = {
    {FIELD(struct query, state), FIELD_NAME},
    {FIELD(struct query, target), FIELD_NAME},
    {FIELD(struct query, source), FIELD_NAME},
    {FIELD(struct query, label), FIELD_TEXT, .max = 1024},
    {FIELD(struct query, search), FIELD_TEXT, .max = 256},
    {FIELD(struct query, limit), FIELD_INTEGER, 1, 1000, 50},
    {FIELD(struct query, cursor), FIELD_INTEGER, 1, INT64_MAX},
    {0},
};

static int check(const struct query *query, struct error *error)
{
    if (query->state && !trace_state_named(query->state))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "state must be queued, running, collecting, succeeded, failed or cancelled, not \"%s\"",
                    query->state);
    if (query->source && !trace_source_named(query->source))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "source must be api, job, alert, rule or import, not \"%s\"", query->source);
    if (query->label && !strchr(query->label, ':'))
        return FAIL(error, ERROR_INVALID_REQUEST, "label must be KEY:VALUE, not \"%.80s\"", query->label);
    return 0;
}

/* As a JSON array, to free(); NULL if there are none. */
static char *words_of_search(const char *search)
{
    AUTO_FREE char *text = text_copy(search ? search : "");
    json_auto_t *words = json_array();

    for (char *rest = text, *word; (word = strsep(&rest, " ,"));)
        if (*word)
            json_array_append_new(words, json_text(word));
    return json_array_size(words) > 0 ? json_print(words) : NULL;
}

int api_trace_list(struct exchange *exchange)
{
    struct query query;
    json_t *documents;
    int64_t next;

    fields_view(history_query, exchange->request.query, &query);

    AUTO_FREE char *words = words_of_search(query.search);
    const struct history_filter filter = {query.state,  query.target,        query.source, query.label,
                                          query.cursor, (size_t)query.limit, words};

    if (check(&query, &exchange->error) < 0 ||
        store_history(exchange->api->history, &filter, &documents, &next, &exchange->error) < 0)
        return -1;
    FOREACH_ITEM(document, documents) {
        document_present(exchange->api, document);
    }
    return reply_page(exchange, "traces", documents, next);
}

const struct field runs_query[] = {
    {FIELD(struct query, target), FIELD_NAME},
    {FIELD(struct query, limit), FIELD_INTEGER, 1, 1000, 50},
    {FIELD(struct query, cursor), FIELD_INTEGER, 1, INT64_MAX},
    {0},
};

int api_run_list(struct exchange *exchange)
{
    struct query query;
    json_t *documents;
    int64_t next;

    fields_view(runs_query, exchange->request.query, &query);
    if (store_runs(exchange->api->history, query.target, query.cursor, (size_t)query.limit, &documents, &next,
                   &exchange->error) < 0)
        return -1;
    return reply_page(exchange, "runs", documents, next);
}

const struct field incidents_query[] = {
    {FIELD(struct query, target), FIELD_NAME},
    {FIELD(struct query, kind), FIELD_NAME},
    {FIELD(struct query, limit), FIELD_INTEGER, 1, 1000, 50},
    {FIELD(struct query, cursor), FIELD_INTEGER, 1, INT64_MAX},
    {0},
};

int api_incident_list(struct exchange *exchange)
{
    struct query query;
    json_t *documents;
    int64_t next;

    fields_view(incidents_query, exchange->request.query, &query);

    const struct incident_filter filter = {query.target, query.kind, query.cursor, (size_t)query.limit};

    if (query.kind && !text_index(query.kind, incident_kind_names, INCIDENT_KIND_COUNT))
        return FAIL(&exchange->error, ERROR_INVALID_REQUEST,
                    "kind must be slow_step, stall, recompile, memory_growth or crash, not \"%s\"",
                    query.kind);
    if (store_incidents(exchange->api->history, &filter, &documents, &next, &exchange->error) < 0)
        return -1;
    return reply_page(exchange, "incidents", documents, next);
}

int api_incident_get(struct exchange *exchange)
{
    json_t *document;

    if (store_incident_get(exchange->api->history, exchange->request.params[0], &document, &exchange->error) <
        0)
        return -1;
    return reply_take_json(exchange, 200, document);
}
