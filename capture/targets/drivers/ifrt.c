/* The ifrt:// route: a session of our own with the Pathways proxy, opened only to take a trace. The
 * request is compiled as a plugin program. Executing it starts the trace; executing it again stops the
 * trace and writes the files. */
#include <string.h>

#include "capture/targets/drivers/capture.h"
#include "capture/targets/drivers/rpc.h"
#include "core/base/clock.h"
#include "ifrt.pb-c.h"

#define SERVICE "/xla.ifrt.proxy.GrpcIfrtService/"
#define AUTO_RESPONSE AUTO_MESSAGE Ifrt__Response

enum {
    OLDEST_PROTOCOL = 16,
    NEWEST_PROTOCOL = 26,
    FETCH_RESULT_PROTOCOL = 21, /* from here on, an execution's result has a request of its own */
    TICK_MS = 10,
    HANDSHAKE_MS = 4000,
    INIT_MS = 30000,
    FAREWELL_MS = 2000,
};

struct proxy {
    struct capture *capture;
    const char *host;
    grpc_channel *channel;
    grpc_completion_queue *queue;
    struct rpc rpc;
    struct rpc ending; /* waits for the stream's status, so it is pending while the session is open */
    bool has_headers;
    int32_t protocol;
    uint64_t last_op, executable;
    int64_t give_up_ms; /* or 0 to wait until the engine lets go */
};

/* Waits for a batch to end. If time runs out, the call is cancelled. */
static void await(struct proxy *proxy, struct rpc *rpc)
{
    while (rpc->pending)
        if (!rpc_next(proxy->queue, TICK_MS) && (proxy->capture->order == ORDER_ABANDON ||
                                                 (proxy->give_up_ms && clock_now_ms() > proxy->give_up_ms)))
            rpc_cancel(rpc);
}

static void perform(struct proxy *proxy, unsigned steps, const ProtobufCMessage *message,
                    grpc_metadata *header)
{
    rpc_start(&proxy->rpc, steps, message, header);
    await(proxy, &proxy->rpc);
}

static void open_stream(struct proxy *proxy, Ifrt__Version *version)
{
    Ifrt__Empty no_data = IFRT__EMPTY__INIT;
    Ifrt__SessionMetadata metadata = IFRT__SESSION_METADATA__INIT;

    metadata.version = version;
    metadata.initialization_data = &no_data;

    grpc_metadata header = {grpc_slice_from_static_string("ifrt-proxy-grpc-ifrt-session-metadata-bin"),
                            grpc_slice_malloc(ifrt__session_metadata__get_packed_size(&metadata))};

    ifrt__session_metadata__pack(&metadata, GRPC_SLICE_START_PTR(header.value));
    proxy->protocol = version->protocol_version;
    rpc_begin(&proxy->rpc, proxy->channel, proxy->queue, SERVICE "IfrtSession", 0);
    perform(proxy, RPC_OPEN, NULL, &header);
    grpc_slice_unref(header.value);
    rpc_await_status(&proxy->ending, &proxy->rpc);
}

static int shake_hands(struct proxy *proxy, struct error *error)
{
    Ifrt__Version oldest = IFRT__VERSION__INIT, newest = IFRT__VERSION__INIT;
    Ifrt__GetVersionRequest request = IFRT__GET_VERSION_REQUEST__INIT;

    oldest.protocol_version = OLDEST_PROTOCOL;
    newest.protocol_version = NEWEST_PROTOCOL;
    newest.ifrt_serdes_version_number = 3; /* what jaxlib offers; a plugin program is the same in all */
    request.min_version = &oldest;
    request.max_version = &newest;
    rpc_begin(&proxy->rpc, proxy->channel, proxy->queue, SERVICE "GetVersion", HANDSHAKE_MS);
    perform(proxy, RPC_ASK | RPC_ANSWER, &request.base, NULL);

    AUTO_MESSAGE Ifrt__GetVersionResponse *response =
        rpc_unpack(&proxy->rpc, &ifrt__get_version_response__descriptor);

    if (!response || !response->version) {
        rpc_error(&proxy->rpc, error);
        error_hint(
            error,
            "Check that this is the proxy's port (usually 29000), that it speaks protocol 16 to 26, and "
            "whether it needs ifrt+alts://.");
        return -1;
    }
    if (response->version->protocol_version < OLDEST_PROTOCOL ||
        response->version->protocol_version > NEWEST_PROTOCOL)
        return FAIL_HINT(
            error, ERROR_TARGET_ERROR, "Use the agent, which speaks through the job's own jaxlib.",
            "the proxy speaks protocol %d, and pathprof 16 to 26", response->version->protocol_version);
    open_stream(proxy, response->version);
    return 0;
}

static int stream_ended(struct proxy *proxy, struct error *error)
{
    await(proxy, &proxy->ending);
    rpc_error(&proxy->ending, error);
    if (proxy->ending.status == GRPC_STATUS_CANCELLED && proxy->give_up_ms &&
        clock_now_ms() > proxy->give_up_ms)
        error_set(error, ERROR_TIMEOUT, "the proxy did not answer");
    else if (proxy->ending.status == GRPC_STATUS_OK)
        error_set(error, ERROR_TARGET_UNREACHABLE, "it gave no reason");
    if (proxy->last_op == 1)
        error_hint(error, "A proxy may serve only one client, the job itself. Use the agent.");
    return FAIL_IN(error, "the session with the proxy ended");
}

/* Sends a request and waits for the response with its id. out may be NULL. */
static int ask(struct proxy *proxy, Ifrt__Request request, Ifrt__Response **out, struct error *error)
{
    Ifrt__RequestMetadata metadata = IFRT__REQUEST_METADATA__INIT;

    request.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&ifrt__request__descriptor);
    request.request_metadata = &metadata;
    metadata.op_id = ++proxy->last_op;
    if (!proxy->ending.pending)
        return stream_ended(proxy, error);
    for (const ProtobufCMessage *unsent = &request.base;; unsent = NULL) {
        perform(proxy, proxy->has_headers ? RPC_REPLY : RPC_HEADERS | RPC_REPLY, unsent, NULL);
        proxy->has_headers = true;
        if (!proxy->rpc.reply)
            return stream_ended(proxy, error);

        AUTO_RESPONSE *response = rpc_unpack(&proxy->rpc, &ifrt__response__descriptor);

        if (!response || !response->response_metadata)
            return FAIL(error, ERROR_TARGET_ERROR, "the proxy's answer cannot be read");
        if (response->response_metadata->op_id != metadata.op_id)
            continue;

        const Ifrt__Status *status = response->response_metadata->status;

        if (status && status->code != 0)
            return FAIL(error, ERROR_TARGET_ERROR, "%s", status->message);
        if (out)
            *out = TAKE(response);
        return 0;
    }
}

static int ask_about(struct proxy *proxy, Ifrt__Request__RequestCase kind, uint64_t handle,
                     struct error *error)
{
    Ifrt__Handle subject = IFRT__HANDLE__INIT;

    subject.handle = handle;
    /* The requests that name one handle share its type, and so their place in the union. */
    return ask(proxy, (Ifrt__Request){.request_case = kind, .check_future = &subject}, NULL, error);
}

static int initialise(struct proxy *proxy, struct error *error)
{
    Ifrt__Empty init = IFRT__EMPTY__INIT;

    proxy->give_up_ms = clock_now_ms() + INIT_MS;

    const int result =
        ask(proxy, (Ifrt__Request){.request_case = IFRT__REQUEST__REQUEST_INIT, .init = &init}, NULL, error);

    proxy->give_up_ms = 0;
    return result;
}

static int compile(struct proxy *proxy, struct error *error)
{
    AUTO_FREE char *json = json_print(proxy->capture->plan.profile_request);
    AUTO_FREE char *text = text_format("__serialized_plugin_program {\"profileRequest\":%s}", json);
    Ifrt__Serialized program = IFRT__SERIALIZED__INIT, options = IFRT__SERIALIZED__INIT;
    Ifrt__CompileRequest request = IFRT__COMPILE_REQUEST__INIT;
    AUTO_RESPONSE *response = NULL;

    program.type_name = "xla::ifrt::PluginProgram";
    program.data = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    options.type_name = "xla::ifrt::PluginCompileOptions";
    request.program = &program;
    request.compile_options = &options;
    if (ask(proxy, (Ifrt__Request){.request_case = IFRT__REQUEST__REQUEST_COMPILE, .compile = &request},
            &response, error) < 0)
        return -1;
    if (!response->compile)
        return FAIL(error, ERROR_TARGET_ERROR, "the proxy answered the program with something else");
    proxy->executable = response->compile->loaded_executable_handle;
    return ask_about(proxy, IFRT__REQUEST__REQUEST_CHECK_FUTURE, response->compile->ready_future_handle,
                     error);
}

/* Failing to free an output does not undo the execution, so it is not an error. */
static void release_outputs(struct proxy *proxy, const Ifrt__ExecuteResponse *response)
{
    Ifrt__DestructArrayRequest request = IFRT__DESTRUCT_ARRAY_REQUEST__INIT;
    struct error ignored;

    request.n_array_handle = 1;
    for (size_t i = 0; i < response->n_outputs; i++) {
        request.array_handle = &response->outputs[i]->array_handle;
        ask(proxy,
            (Ifrt__Request){.request_case = IFRT__REQUEST__REQUEST_DESTRUCT_ARRAY,
                            .destruct_array = &request},
            NULL, &ignored);
    }
}

static int execute(struct proxy *proxy, int32_t launch, struct error *error)
{
    Ifrt__ExecuteOptions options = IFRT__EXECUTE_OPTIONS__INIT;
    Ifrt__ExecuteRequest request = IFRT__EXECUTE_REQUEST__INIT;
    AUTO_RESPONSE *response = NULL;

    options.launch_id = launch;
    options.fill_status = true;
    request.loaded_executable_handle = proxy->executable;
    request.execute_options = &options;
    if (ask(proxy, (Ifrt__Request){.request_case = IFRT__REQUEST__REQUEST_EXECUTE, .execute = &request},
            &response, error) < 0)
        return -1;
    if (!response->execute)
        return FAIL(error, ERROR_TARGET_ERROR, "the proxy answered the execution with something else");
    if (ask_about(proxy,
                  proxy->protocol >= FETCH_RESULT_PROTOCOL ? IFRT__REQUEST__REQUEST_FETCH_EXECUTE_RESULT
                                                           : IFRT__REQUEST__REQUEST_CHECK_FUTURE,
                  response->execute->status_handle, error) < 0)
        return -1;
    release_outputs(proxy, response->execute);
    return 0;
}

static int explain_refusal(struct error *error)
{
    if (strstr(error->message, "Bad PluginProgram"))
        error_hint(
            error,
            "The Pathways images are probably too old: options and session names need those of JAX 0.9.2 "
            "or later. Upgrade them, or send a raw profile_request with only traceLocation.");
    return -1;
}

static void wait_out_trace(const struct proxy *proxy)
{
    const int64_t ends_ms = clock_now_ms() + proxy->capture->plan.duration_ms;

    while (proxy->capture->order == ORDER_RUN && clock_now_ms() < ends_ms && proxy->ending.pending)
        rpc_next(proxy->queue, TICK_MS);
}

/* A cancelled trace is stopped like any other: that is the only way to end it. */
static int take_trace(struct proxy *proxy, struct error *error)
{
    struct capture *capture = proxy->capture;

    if (shake_hands(proxy, error) < 0 || initialise(proxy, error) < 0 || compile(proxy, error) < 0)
        return explain_refusal(error);
    if (capture->order >= ORDER_CANCEL)
        return FAIL(error, ERROR_INTERRUPTED, "the trace was given up before it began");
    if (execute(proxy, 0, error) < 0)
        return explain_refusal(error);
    capture_report_host(capture, proxy->host, TRACE_RUNNING, NULL);
    wait_out_trace(proxy);
    capture_report_host(capture, proxy->host, TRACE_COLLECTING, NULL);
    return execute(proxy, 1, error);
}

/* Waits for the proxy to end the session, so that the next one is not refused. */
static void take_leave(struct proxy *proxy)
{
    struct error ignored;

    proxy->give_up_ms = clock_now_ms() + FAREWELL_MS;
    if (proxy->executable)
        ask_about(proxy, IFRT__REQUEST__REQUEST_DESTRUCT_EXECUTABLE, proxy->executable, &ignored);
    if (proxy->ending.pending)
        perform(proxy, RPC_CLOSE, NULL, NULL);
    await(proxy, &proxy->ending);
}

static void run(struct capture *capture)
{
    const struct address *address = capture->plan.address;
    struct proxy proxy = {capture, address->hosts[0],
                          rpc_channel_new(address->hosts[0], address->scheme == SCHEME_IFRT_ALTS),
                          grpc_completion_queue_create_for_next(NULL)};
    struct error error;

    capture_report_host(capture, proxy.host, TRACE_QUEUED, NULL);
    if (take_trace(&proxy, &error) == 0)
        capture_report_host(capture, proxy.host, TRACE_SUCCEEDED, NULL);
    else if (capture->order != ORDER_ABANDON)
        capture_report_host(capture, proxy.host, TRACE_FAILED, &error);
    take_leave(&proxy);
    rpc_end(&proxy.ending);
    rpc_end(&proxy.rpc);
    grpc_channel_destroy(proxy.channel);
    rpc_queue_free(proxy.queue);
}

const struct remote_driver ifrt_driver = {
    .driver = {.kind = "ifrt",
               .route = "an ifrt:// target",
               .carries = CARRIES_TRACING | CARRIES_HOST_LIMIT | CARRIES_RAW_REQUEST,
               .pathways = true,
               .start = capture_start,
               .pass_order = capture_pass_order},
    .warm_up = rpc_init,
    .run = run,
};
