/* The route table, and the handlers that it names. */
#pragma once

#include "api/handler.h"

/* What a bare ?wait stands for. */
#define WAIT_FOR_EVER_SECONDS (30 * 24 * 3600)

struct route {
    const char *method, *path; /* NULL ends the table */
    stage *run;
    enum access access;
    enum stage_place place; /* of the first stage */
    const struct field *query;
    bool any_query;      /* the handler checks the query, or ignores it */
    uint64_t most_bytes; /* in the body, if not the usual */
    bool is_upload;      /* the body is a file, and run is called for each piece of it */
};

extern const struct route routes[];
extern const struct field no_fields[];

/* The request's route, or NULL. It fills in the request's params. */
const struct route *routes_find(struct request *request);

/* Fails with 404 or 405. */
int routes_refuse(struct exchange *exchange);

/* traces.c */
extern const struct field create_query[], wait_query[];
stage api_trace_create, api_trace_get, api_trace_stop, api_trace_finish, api_trace_cancel, api_trace_delete,
    api_profiling;

/* lists.c */
extern const struct field history_query[], runs_query[], incidents_query[];
stage api_trace_list, api_run_list, api_incident_list, api_incident_get;

/* summaries.c and downloads.c */
extern const struct field compare_query[], report_query[];
stage api_trace_summary, api_trace_reread, api_trace_compare, api_trace_report, api_trace_file,
    api_trace_perfetto;

/* imports.c */
extern const struct field import_query[];
stage api_import_location, api_import_file;

/* targets.c and diagnosis.c */
extern const struct field format_query[], memory_query[];
stage api_target_list, api_target_get, api_target_delete, api_target_stacks, api_target_memory,
    api_target_diagnosis;

/* runs.c */
stage api_run_get, api_run_delete, api_run_recording, api_run_report, api_run_compare, api_run_profile,
    api_run_timeline;

/* status.c */
stage api_asset, api_openapi, api_metrics, api_healthz, api_readyz;

/* triggers.c */
stage api_alertmanager, api_rule_create, api_rule_list, api_rule_delete;

/* agent.c and upload.c */
stage api_agent_poll, api_agent_report, api_agent_start, api_agent_facts, api_agent_answer, api_agent_file;
