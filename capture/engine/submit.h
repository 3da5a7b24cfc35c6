/* How a request becomes a trace. The trace exists for good only once engine_after_commit() has called
 * back and the commit has not failed. */
#pragma once

#include "capture/engine/schedule.h"
#include "core/model/location.h"

/* Where a request's trace goes. Finding that out can mean looking at a disk or a bucket, which the engine's
 * thread never does, so it is done beforehand. */
struct placement {
    char log_dir[LOCATION_BYTES + 1]; /* in its real form, and allowed */
    bool folder_exists;               /* the request names a session, and its folder is there already */
    struct error error;               /* why the request cannot be served; the submission reports it */
};

/* Checks a request's duration and locations, which needs no target. Any thread may call it. */
void placement_find(const struct engine_config *config, const json_t *request, struct placement *out);

/* Whether placement_find() can block for this request. */
bool placement_blocks(const json_t *request);

struct submission {
    json_t *request; /* from options_clean(); the trace shares it, so it must not change */
    const struct placement *placement;
    enum trace_source source;
    const char *idempotency_key; /* or NULL */
    const char *baseline;        /* or NULL */
};

struct receipt {
    char id[TRACE_ID_SIZE]; /* after ERROR_TARGET_BUSY, the trace in the way, if there is one */
    bool repeated;          /* the key had been used for this request */
    int64_t retry_after_ms; /* after ERROR_TARGET_BUSY */
};

/* The trace that a request would give. Nothing is stored or started, and schedule may be NULL. */
int submit_preview(struct engine *engine, const struct schedule *schedule,
                   const struct submission *submission, struct trace **out, struct error *error);

/* 1 and the receipt if the key stands for this request already, or 0 if it is new. Ask this first. */
int submit_find_repeat(struct engine *engine, const struct submission *submission, struct receipt *receipt,
                       struct error *error);

/* Has the files of an imported trace read. The engine makes a copy of the trace, and key may be NULL. */
int submit_import(struct engine *engine, const struct trace *trace, const char *key, struct receipt *receipt,
                  struct error *error);

int submit_trace(struct schedule *schedule, const struct submission *submission, struct receipt *receipt,
                 struct error *error);
