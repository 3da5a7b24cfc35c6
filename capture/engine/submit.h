/* What callers can do with traces. All but request_folder_exists() belong to the engine's thread, and
 * hold once engine_after_commit() says so. */
#pragma once

#include "capture/engine/engine.h"

struct submission {
    json_t *request; /* from options_clean(); the trace shares it, so it must not change */
    enum trace_source source;
    const char *idempotency_key; /* or NULL */
    bool folder_exists;          /* as request_folder_exists() found */
    const char *baseline;        /* or NULL */
};

struct receipt {
    char id[TRACE_ID_SIZE]; /* after ERROR_TARGET_BUSY, the trace in the way, if there is one */
    bool repeated;          /* the key had been used for this request */
    int64_t retry_after_ms; /* after ERROR_TARGET_BUSY */
};

/* Whether the request names a folder that is there already. It blocks, on any thread. */
bool request_folder_exists(const struct engine_config *config, const json_t *request);

/* Checks a request's duration and locations, which needs no target. */
int request_check(const struct engine_config *config, const json_t *request, struct error *error);

/* The trace that a request would give. Nothing is stored or started. */
int traces_preview(struct engine *engine, const struct submission *submission, struct trace **out,
                   struct error *error);

int traces_submit(struct engine *engine, const struct submission *submission, struct receipt *receipt,
                  struct error *error);

/* event is ON_STOP or ON_CANCEL. A trace that is not live is left alone. */
int traces_control(struct engine *engine, const char *id, enum trace_event event, struct error *error);

int traces_get(struct engine *engine, const char *id, struct trace **out, struct error *error);

/* Removes the record of a trace that has ended. */
int traces_forget(struct engine *engine, const char *id, struct error *error);
