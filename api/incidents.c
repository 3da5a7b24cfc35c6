/* What went wrong with the jobs while nobody was watching. */
#include <inttypes.h>

#include "api/routes.h"

struct query {
    const char *target, *kind;
    int64_t limit, cursor;
};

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
    return reply_take_json(exchange, 200,
                           json_pack("{so so?}", "incidents", documents, "next_cursor",
                                     next ? json_sprintf("%" PRId64, next) : NULL));
}

int api_incident_get(struct exchange *exchange)
{
    json_t *document;

    if (store_incident_get(exchange->api->history, exchange->request.params[0], &document, &exchange->error) <
        0)
        return -1;
    return reply_take_json(exchange, 200, document);
}
