/* The messages of jax.profiler.start_server. */
#pragma once

#include "capture/targets/drivers/capture.h"
#include "capture/targets/drivers/rpc.h"

/* One server. */
struct profiler {
    const char *name; /* HOST:PORT */
    grpc_channel *channel;
    grpc_completion_queue *queue;
};

/* An empty Monitor call, which does nothing to the job. */
void profiler_probe(const struct profiler *profiler, struct rpc *rpc, int64_t timeout_ms);
bool profiler_answered_probe(const struct rpc *rpc);

/* Whether a gRPC server answers at HOST:PORT. It blocks for a few seconds at most. */
bool profiler_is_at(const char *host);

/* Starts the capture, at once if start_ns is 0. The batch ends when the reply's headers come, which
 * is when the capture is over; ask for the rest with RPC_ANSWER. */
void profiler_capture(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan,
                      int64_t start_ns);

/* A capture of nothing, for a moment, which uses up a stop that the server remembers under this name. */
void profiler_use_up_stop(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan);

void profiler_terminate(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan);

/* Checks a capture's reply, and writes its file unless the job has. */
int profiler_keep_reply(const struct profiler *profiler, const struct rpc *rpc, struct capture *capture,
                        struct error *error);
