/* What happened during a run. A record names the attempt that was then taken for the run. */
#include "core/base/clock.h"
#include "storage/database/database.h"
#include "storage/database/runs.h"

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
