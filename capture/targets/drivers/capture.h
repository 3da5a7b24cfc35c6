/* A capture is one trace as a remote driver takes it: by a function that blocks, on a thread of its own,
 * until the job's profiler is free again. It reads its plan, looks at the order every few milliseconds,
 * and reports each host. */
#pragma once

#include <stdatomic.h>

#include "capture/engine/driver.h"
#include "capture/targets/address.h"

struct plan {
    char id[TRACE_ID_SIZE];
    json_t *options_json;
    struct options options;
    json_t *profile_request;
    char *folder;        /* the session's, or its parent if options has no session_id */
    int64_t duration_ms; /* never 0 */
    bool job_writes;
    bool name_was_stopped; /* an earlier trace of this session_id was sent a stop */
    const struct address *address;
    const char *token;
};

struct capture {
    struct plan plan; /* it never changes */
    _Atomic enum order order;

    /* These belong to the engine's thread. */
    struct target *target;
    struct live_trace *live;
};

struct remote_driver {
    struct driver driver;  /* its start and pass_order are the two below */
    bool remembers_stops;  /* the job applies a stop that came too late to the next trace of that name */
    void (*warm_up)(void); /* or NULL */
    void (*run)(struct capture *capture);
};

extern const struct remote_driver grpc_driver, http_driver, ifrt_driver;

void capture_start(void *context, struct live_trace *live);
void capture_pass_order(void *context, struct live_trace *live);

/* On the capture's own thread; see the functions of live.h. */
void capture_report_host(struct capture *capture, const char *name, enum trace_state state,
                         const struct error *error);
void capture_report_incoming(struct capture *capture, int64_t bytes);
void capture_report_file(struct capture *capture, const char *name, int64_t bytes);
