/* Calls on gRPC's C core, for a driver that waits on one completion queue. */
#pragma once

#include <grpc/grpc.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "core/base/error.h"

/* Starts as {0}. It is its own tag on the queue, and has one batch under way at a time. */
struct rpc {
    grpc_call *call;
    bool pending;
    grpc_metadata_array headers, trailers;
    grpc_byte_buffer *sent, *reply;
    grpc_status_code status;
    grpc_slice detail;
};

/* What to do in a batch. */
enum rpc_step {
    RPC_OPEN = 1 << 0,
    RPC_CLOSE = 1 << 1,
    RPC_HEADERS = 1 << 2,
    RPC_REPLY = 1 << 3,
    RPC_STATUS = 1 << 4,
    RPC_ASK = RPC_OPEN | RPC_CLOSE | RPC_HEADERS,
    RPC_ANSWER = RPC_REPLY | RPC_STATUS,
};

/* Starts the library, once. */
void rpc_init(void);

/* A channel that shares nothing with earlier ones, which would be slow to reconnect. */
grpc_channel *rpc_channel_new(const char *host, bool alts);
void rpc_queue_free(grpc_completion_queue *queue);

/* A timeout of 0 is none. */
void rpc_begin(struct rpc *rpc, grpc_channel *channel, grpc_completion_queue *queue, const char *method,
               int64_t timeout_ms);

/* Starts a batch: the steps, and sending the message if it is not NULL. header goes with RPC_OPEN. */
void rpc_start(struct rpc *rpc, unsigned steps, const ProtobufCMessage *message, grpc_metadata *header);

/* Makes ending a second batch on a stream's call, which is done when the stream is. */
void rpc_await_status(struct rpc *ending, const struct rpc *stream);

/* The next call whose batch is done, or NULL after timeout_ms. */
struct rpc *rpc_next(grpc_completion_queue *queue, int64_t timeout_ms);

void rpc_cancel(struct rpc *rpc);

/* Frees a call with no batch under way, and leaves it as {0}. */
void rpc_end(struct rpc *rpc);

/* The reply as a message, or NULL if it is none. Free it with AUTO_MESSAGE. */
void *rpc_unpack(const struct rpc *rpc, const ProtobufCMessageDescriptor *descriptor);
void rpc_release_message(void *variable);
#define AUTO_MESSAGE __attribute__((cleanup(rpc_release_message)))

/* The call's status as an error: the target was not reached, or it refused. */
void rpc_error(const struct rpc *rpc, struct error *error);
