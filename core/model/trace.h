/* The record of one trace, and its lifecycle. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/base/json.h"
#include "core/base/text.h"

#define TRACE_ID_SIZE 27

enum trace_state {
    TRACE_NO_STATE,
    TRACE_QUEUED,
    TRACE_RUNNING,
    TRACE_COLLECTING,
    TRACE_SUCCEEDED,
    TRACE_FAILED,
    TRACE_CANCELLED,
    TRACE_STATE_COUNT,
};

enum trace_event {
    ON_START,
    ON_STOP,
    ON_CANCEL,
    ON_SUCCESS,
    ON_ERROR,
    TRACE_EVENT_COUNT
};

enum trace_source {
    SOURCE_NONE,
    SOURCE_API,
    SOURCE_JOB,
    SOURCE_ALERT,
    SOURCE_RULE,
    SOURCE_COUNT
};

struct trace {
    char id[TRACE_ID_SIZE];
    enum trace_state state;
    enum trace_source source;
    char target[TEXT_NAME_SIZE];
    json_t *labels;
    json_t *request;         /* what the caller gave, in clean form */
    json_t *options;         /* every effective option */
    json_t *profile_request; /* the Pathways form; NULL on other routes */
    /* Wall times; 0 until they happen. scheduled_ms is set only for a later start. */
    int64_t created_ms, scheduled_ms, started_ms, stopped_ms, finished_ms, pruned_ms;
    char *location;
    bool verified;
    json_t *files;    /* [{name, bytes}] */
    json_t *hosts;    /* [{name, state, error}] */
    json_t *warnings; /* [{code, message}] */
    struct error error;
    char baseline[TRACE_ID_SIZE]; /* what a triggered trace is compared with */

    /* Stored, but not shown. */
    bool owns_files; /* pathprof made the folder and wrote the files, so it may remove them */
    json_t *notes;   /* what a driver needs after a restart */
};

#define AUTO_TRACE AUTO(trace_release)

/* A queued trace with a new id. */
struct trace *trace_new(enum trace_source source, const char *target);
void trace_free(struct trace *trace);
void trace_release(struct trace **trace);

/* Makes the transition and notes its time. False, with nothing changed, if the state refuses the event. */
bool trace_move(struct trace *trace, enum trace_event event);

bool trace_state_ended(enum trace_state state);
const char *trace_state_name(enum trace_state state);
enum trace_state trace_state_named(const char *name);
const char *trace_source_name(enum trace_source source);
enum trace_source trace_source_named(const char *name);

/* Ids are ULIDs. */
bool trace_is_id(const char *text);

/* Adds the host, or changes it unless it has ended. error may be NULL. */
void trace_set_host(struct trace *trace, const char *name, enum trace_state state, const struct error *error);
size_t trace_count_hosts(const struct trace *trace, enum trace_state state);

/* Adds a file to a list of files, or changes its size. */
void files_record(json_t *files, const char *name, int64_t bytes);
int64_t files_total_bytes(const json_t *files);

/* The public document. It shares values with the trace. */
json_t *trace_to_json(const struct trace *trace);

/* NULL if the document is not a trace's. */
struct trace *trace_from_json(const json_t *document);
