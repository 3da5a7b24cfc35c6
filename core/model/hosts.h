/* The hosts of a trace: in the order of their adding, by name, and counted by state. Nothing that
 * concerns one host costs more when there are many. */
#pragma once

#include "core/base/json.h"
#include "core/base/map.h"
#include "core/model/state.h"

struct host {
    char *name;
    enum trace_state state;
    struct error *error; /* NULL unless it has failed */

    /* Stored, but not shown. Each text may be NULL. */
    char *agent;   /* the id of its agent */
    int64_t index; /* JAX's index of its process, or -1 */
    char *alias;   /* the id that its agent made up for a trace of the job's own */
    char *file;    /* the name that the host gives its file, where it writes that itself */
    char *folder;  /* and the name of the folder that it chose for it */

    UT_hash_handle hh;
};

/* Starts as {0}. */
struct hosts {
    struct host *first;
    size_t in_state[TRACE_STATE_COUNT];
};

#define FOREACH_HOST(item, hosts) MAP_FOREACH(item, (hosts)->first)

struct host *hosts_find(const struct hosts *hosts, const char *name);

/* The host of this name, which is added as queued if there is none. */
struct host *hosts_put(struct hosts *hosts, const char *name);

/* Adds a host under a name that no other has and that can stand in a file's name. Among hosts of one name,
 * the second gets the suffix -2, and so on. */
struct host *hosts_add_unique(struct hosts *hosts, const char *name);

/* error is only looked at for TRACE_FAILED. */
void hosts_set_state(struct hosts *hosts, struct host *host, enum trace_state state,
                     const struct error *error);

size_t hosts_count(const struct hosts *hosts);

/* Those that are queued, running or collecting. */
size_t hosts_count_unended(const struct hosts *hosts);

/* Why there is no trace when every host has failed: the error of the first, and its name. */
void hosts_explain_failure(const struct hosts *hosts, struct error *error);

void hosts_copy(struct hosts *to, const struct hosts *from);
void hosts_clear(struct hosts *hosts);

/* HOST.xplane.pb, with what does not belong in a file's name replaced by '_'. */
char *host_file_name(const char *host);

/* {name, state, error}, as a host is shown. */
json_t *host_to_json(const struct host *host);
struct host *hosts_put_json(struct hosts *hosts, const json_t *json);

/* What is stored but not shown. */
json_t *host_notes_to_json(const struct host *host);
void host_notes_from_json(struct host *host, const json_t *json);
