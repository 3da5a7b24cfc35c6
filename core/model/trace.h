/* The record of one trace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/file_list.h"
#include "core/model/hosts.h"

#define TRACE_ID_SIZE 27

enum trace_source {
    SOURCE_NONE,
    SOURCE_API,
    SOURCE_JOB,
    SOURCE_ALERT,
    SOURCE_RULE,
    SOURCE_IMPORT,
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
    struct file_list files;
    struct hosts hosts;
    json_t *warnings; /* [{code, message}] */
    struct error error;
    char baseline[TRACE_ID_SIZE]; /* what a triggered trace is compared with */
    char run_id[TRACE_ID_SIZE];   /* of its target when it was asked for, or "" */
    char incident[TRACE_ID_SIZE]; /* the incident that a rule took it for, or "" */

    /* Stored, but not shown. */
    bool owns_files;     /* pathprof made the location and wrote its files, so it may remove them */
    char *copy_folder;   /* or NULL: where pathprof keeps the copies of files that the job wrote elsewhere */
    bool folder_unknown; /* the job picks the folder, and it has not been found yet */
    bool pathways;
    bool by_agents;
    char *run; /* the run of the job that its agents belong to, or NULL */
};

#define AUTO_TRACE AUTO(trace_release)

/* A queued trace with a new id. */
struct trace *trace_new(enum trace_source source, const char *target);

/* Shares nothing with the original, so another thread can have it. */
struct trace *trace_copy(const struct trace *trace);
void trace_free(struct trace *trace);
void trace_release(struct trace **trace);

/* Takes from a copy what reading the files has found: location, files, hosts, warnings and `verified`. */
void trace_take_outcome(struct trace *trace, struct trace *copy);

/* Makes the transition and notes its time. False, with nothing changed, if the state refuses the event.
 * The hosts that have not ended share the trace's ending. */
bool trace_move(struct trace *trace, enum trace_event event);

const char *trace_source_name(enum trace_source source);
enum trace_source trace_source_named(const char *name);

/* Ids are ULIDs. */
void trace_make_id(char id[TRACE_ID_SIZE], int64_t wall_ms);
bool trace_is_id(const char *text);

/* The folder that a file is read from, to free(). */
char *trace_folder_of(const struct trace *trace, const struct file *file);

/* Whether pathprof wrote the file, and so may remove it. All such files are in one folder, which is NULL
 * if there can be none. */
bool trace_owns_file(const struct trace *trace, const struct file *file);
const char *trace_own_folder(const struct trace *trace);

/* The room that those files take: at least 1 while there are any, so that empty ones are pruned too. */
int64_t trace_own_bytes(const struct trace *trace);

/* The public document. It shares values with the trace. */
json_t *trace_to_json(const struct trace *trace);

/* What is stored beside the document, apart from owns_files. */
json_t *trace_notes_to_json(const struct trace *trace);

/* NULL if the document is not a trace's. */
struct trace *trace_from_json(const json_t *document, const json_t *notes);
