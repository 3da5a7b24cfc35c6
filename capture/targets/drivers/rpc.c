#include "capture/targets/drivers/rpc.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc_security.h>
#include <pthread.h>
#include <stdlib.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "core/base/memory.h"

void rpc_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, grpc_init);
}

static grpc_channel_credentials *make_credentials(bool alts)
{
    if (!alts)
        return grpc_insecure_credentials_create();

    grpc_alts_credentials_options *options = grpc_alts_credentials_client_options_create();
    grpc_channel_credentials *credentials = grpc_alts_credentials_create(options);

    grpc_alts_credentials_options_destroy(options);
    return credentials;
}

/* No keepalive is set: JAX's server answers pings by dropping the connection, and the capture with it. */
grpc_channel *rpc_channel_new(const char *host, bool alts)
{
    grpc_arg settings[] = {
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_HTTP_PROXY, {.integer = 0}},
        {GRPC_ARG_INTEGER, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, {.integer = 1}},
        {GRPC_ARG_INTEGER, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, {.integer = -1}},
        /* A start is never sent twice. */
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_RETRIES, {.integer = 0}},
        /* Probing widens the window, and replies would then pile up here before we ask for them. */
        {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_BDP_PROBE, {.integer = 0}},
    };
    const grpc_channel_args arguments = {COUNT(settings), settings};
    grpc_channel_credentials *credentials = make_credentials(alts);
    grpc_channel *channel = grpc_channel_create(host, credentials, &arguments);

    if (credentials)
        grpc_channel_credentials_release(credentials);
    return channel;
}

static gpr_timespec after(int64_t timeout_ms)
{
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(timeout_ms, GPR_TIMESPAN));
}

void rpc_queue_free(grpc_completion_queue *queue)
{
    grpc_completion_queue_shutdown(queue);
    while (grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).type !=
           GRPC_QUEUE_SHUTDOWN)
        continue;
    grpc_completion_queue_destroy(queue);
}

void rpc_begin(struct rpc *rpc, grpc_channel *channel, grpc_completion_queue *queue, const char *method,
               int64_t timeout_ms)
{
    rpc_end(rpc);
    rpc->call = grpc_channel_create_call(
        channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue, grpc_slice_from_static_string(method), NULL,
        timeout_ms ? after(timeout_ms) : gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
}

static grpc_byte_buffer *pack(const ProtobufCMessage *message)
{
    grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));

    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));

    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);

    grpc_slice_unref(slice);
    return buffer;
}

void rpc_start(struct rpc *rpc, unsigned steps, const ProtobufCMessage *message, grpc_metadata *header)
{
    grpc_op batch[6], *op = batch;

    grpc_byte_buffer_destroy(TAKE(rpc->sent));
    if (steps & RPC_OPEN)
        *op++ =
            (grpc_op){GRPC_OP_SEND_INITIAL_METADATA, .data.send_initial_metadata = {header ? 1 : 0, header}};
    if (message)
        *op++ = (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message = {rpc->sent = pack(message)}};
    if (steps & RPC_CLOSE)
        *op++ = (grpc_op){GRPC_OP_SEND_CLOSE_FROM_CLIENT};
    if (steps & RPC_HEADERS)
        *op++ = (grpc_op){GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&rpc->headers}};
    if (steps & RPC_REPLY) {
        grpc_byte_buffer_destroy(TAKE(rpc->reply));
        *op++ = (grpc_op){GRPC_OP_RECV_MESSAGE, .data.recv_message = {&rpc->reply}};
    }
    if (steps & RPC_STATUS)
        *op++ = (grpc_op){GRPC_OP_RECV_STATUS_ON_CLIENT,
                          .data.recv_status_on_client = {&rpc->trailers, &rpc->status, &rpc->detail}};
    rpc->pending = true;
    if (grpc_call_start_batch(rpc->call, batch, (size_t)(op - batch), rpc, NULL) != GRPC_CALL_OK)
        abort(); /* only steps in a wrong order can cause it */
}

void rpc_await_status(struct rpc *ending, const struct rpc *stream)
{
    grpc_call_ref(ending->call = stream->call);
    rpc_start(ending, RPC_STATUS, NULL, NULL);
}

struct rpc *rpc_next(grpc_completion_queue *queue, int64_t timeout_ms)
{
    const grpc_event event = grpc_completion_queue_next(queue, after(timeout_ms), NULL);
    struct rpc *rpc = event.type == GRPC_OP_COMPLETE ? event.tag : NULL;

    if (rpc)
        rpc->pending = false;
    return rpc;
}

void rpc_cancel(struct rpc *rpc)
{
    if (rpc->call)
        grpc_call_cancel(rpc->call, NULL);
}

void rpc_end(struct rpc *rpc)
{
    if (!rpc->call)
        return;
    grpc_byte_buffer_destroy(rpc->sent);
    grpc_byte_buffer_destroy(rpc->reply);
    grpc_metadata_array_destroy(&rpc->headers);
    grpc_metadata_array_destroy(&rpc->trailers);
    grpc_slice_unref(rpc->detail);
    grpc_call_unref(rpc->call);
    *rpc = (struct rpc){0};
}

void *rpc_unpack(const struct rpc *rpc, const ProtobufCMessageDescriptor *descriptor)
{
    grpc_byte_buffer_reader reader;

    if (!rpc->reply || !grpc_byte_buffer_reader_init(&reader, rpc->reply))
        return NULL;

    grpc_slice whole = grpc_byte_buffer_reader_readall(&reader);
    void *message =
        protobuf_c_message_unpack(descriptor, NULL, GRPC_SLICE_LENGTH(whole), GRPC_SLICE_START_PTR(whole));

    grpc_slice_unref(whole);
    grpc_byte_buffer_reader_destroy(&reader);
    return message;
}

void rpc_release_message(void *variable)
{
    protobuf_c_message_free_unpacked(*(ProtobufCMessage **)variable, NULL);
}

void rpc_error(const struct rpc *rpc, struct error *error)
{
    const bool unreached =
        rpc->status == GRPC_STATUS_UNAVAILABLE || rpc->status == GRPC_STATUS_DEADLINE_EXCEEDED;

    if (rpc->status == GRPC_STATUS_OK)
        error_set(error, ERROR_TARGET_ERROR, "the reply is missing, or is not what was asked for");
    else
        error_set(error, unreached ? ERROR_TARGET_UNREACHABLE : ERROR_TARGET_ERROR, "%.*s (gRPC status %d)",
                  (int)GRPC_SLICE_LENGTH(rpc->detail), (const char *)GRPC_SLICE_START_PTR(rpc->detail),
                  rpc->status);
}
