/* A driver is one route to a job. It only starts, stops and reports.
 *
 * Most drivers are a function that blocks, on a thread of its own, until the job's profiler is free
 * again. It reads its session's plan, looks at the order every few milliseconds, and reports each host. */
#pragma once

#include <stdatomic.h>

#include "capture/targets/address.h"
#include "core/model/options.h"
#include "core/model/trace.h"

/* What the engine wants of a driver. It only ever moves down this list. */
enum order {
    ORDER_RUN,
    ORDER_STOP,    /* end the trace now, and keep the data */
    ORDER_CANCEL,  /* end it now; the data is not wanted */
    ORDER_ABANDON, /* wait for the job no longer */
};

/* It does not change while a worker or a driver has it. */
struct plan {
    const char *id;
    json_t *options_json;
    struct options options;
    json_t *profile_request;
    char *folder;        /* the session's, or its parent if options has no session_id */
    int64_t duration_ms; /* never 0 */
    bool job_writes, pathways;
    bool name_was_stopped; /* an earlier trace of this session_id was sent a stop */
    const struct address *address;
    const char *token;
};

struct session {
    struct plan plan;
    _Atomic enum order order;
};

struct capture;

struct driver {
    const char *kind;  /* as /targets shows it */
    const char *route; /* for messages */
    unsigned carries;  /* enum carries */
    bool pathways, cannot_stop, remembers_stops;

    /* On the engine's thread. All but start may be NULL. */
    void (*warm_up)(void);
    void (*enlist)(struct capture *capture); /* notes what must be on disk before the start */
    void (*start)(struct capture *capture);
    void (*pass_order)(struct capture *capture);

    /* What session_start() runs. */
    void (*run)(struct session *session);
};

extern const struct driver grpc_driver, http_driver, ifrt_driver, jax_agent_driver, pathways_agent_driver;

/* HOST.xplane.pb, with what does not belong in a file's name replaced by '_'. */
char *host_file_name(const char *host);

void session_start(struct capture *capture);

/* A host goes from queued through running and collecting to its end. error is for TRACE_FAILED. */
void session_report_host(struct session *session, const char *name, enum trace_state state,
                         const struct error *error);

/* Before and after writing a file into the plan's folder. */
void session_report_incoming(struct session *session, int64_t bytes);
void session_report_file(struct session *session, const char *name, int64_t bytes);
