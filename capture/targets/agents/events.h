/* What agents tell the engine; docs/agent-protocol.md has the wire. These belong to the engine's
 * thread, and each can be repeated safely. */
#pragma once

#include "capture/engine/engine.h"

struct agent_identity {
    const char *agent, *target, *run, *host, *backend;
    int64_t index, count;
};

struct agent_poll {
    struct agent_identity from;
    const char *trace, *action; /* the last order taken, or NULL */
    json_t *steps_ms;
    bool leaving;
};

/* A trace that the job took by itself. */
struct job_trace {
    const char *log_dir, *session_id;
    json_t *options, *profile_request, *labels, *files;
    int64_t started_ms, stopped_ms;
};

struct agent_report {
    struct agent_identity from;
    const char *trace, *own_file;
    enum trace_state state;
    struct error error;
    json_t *warnings;
    const struct job_trace *job; /* or NULL */
};

/* How to wait for an order, which is announced under the target's name. */
struct poll_ticket {
    uint64_t serial;
    int64_t hold_ms;
};

int agents_on_poll(struct engine *engine, const struct agent_poll *poll, struct poll_ticket *ticket,
                   struct error *error);
/* The connection of that poll has closed, during it or before the next. */
void agents_on_hang_up(struct engine *engine, const char *target, const char *id, uint64_t serial);

/* The order that the agent has yet to take, or NULL. start_us gets the monotonic time of a start. */
json_t *agents_next_order(struct engine *engine, const struct agent_poll *poll, int64_t *start_us);

/* 1 if the report has to be given again after the next commit. */
int agents_on_report(struct engine *engine, const struct agent_report *report, struct error *error);

/* Says where an upload goes; both texts are to free(). */
int agents_on_upload(struct engine *engine, const char *trace, const char *id, int64_t bytes, char **folder,
                     char **name, struct error *error);
int agents_on_uploaded(struct engine *engine, const char *trace, const char *id, const char *name,
                       int64_t bytes, struct error *error);
