#include "capture/targets/drivers/profiler.h"

#include <string.h>
#include <sys/param.h>

#include "core/model/location.h"
#include "profiler.pb-c.h"
#include "storage/files/local.h"

#define SERVICE "/tensorflow.ProfilerService/"

enum {
    SHORT_CALL_MS = 10000,
    DETECT_MS = 3000,
    XSPACE_FIELD = 8,
    WRITE_BYTES = 1 << 20
};

void profiler_probe(const struct profiler *profiler, struct rpc *rpc, int64_t timeout_ms)
{
    const Profiler__MonitorRequest request = PROFILER__MONITOR_REQUEST__INIT;

    rpc_begin(rpc, profiler->channel, profiler->queue, SERVICE "Monitor", timeout_ms);
    rpc_start(rpc, RPC_ASK | RPC_ANSWER, &request.base, NULL);
}

bool profiler_answered_probe(const struct rpc *rpc)
{
    return rpc->status != GRPC_STATUS_UNAVAILABLE && rpc->status != GRPC_STATUS_DEADLINE_EXCEEDED &&
           rpc->status != GRPC_STATUS_CANCELLED;
}

bool profiler_is_at(const char *host)
{
    rpc_init();

    const struct profiler profiler = {NULL, rpc_channel_new(host, false),
                                      grpc_completion_queue_create_for_next(NULL)};
    struct rpc rpc = {0};

    profiler_probe(&profiler, &rpc, DETECT_MS);
    while (!rpc_next(profiler.queue, DETECT_MS))
        continue;

    const bool answered = profiler_answered_probe(&rpc);

    rpc_end(&rpc);
    grpc_channel_destroy(profiler.channel);
    rpc_queue_free(profiler.queue);
    return answered;
}

/* The name that Terminate goes by. Where the job writes it is also the folder's; elsewhere it can
 * be unique, so that a stray Terminate meets no later capture. */
static char *capture_name(const struct plan *plan)
{
    return (char *)(plan->job_writes ? plan->options.session_id : plan->id);
}

struct advanced_entry {
    Profiler__AdvancedEntry entry;
    Profiler__AdvancedValue value;
};

static void fill_entry(struct advanced_entry *out, const char *key, const json_t *value)
{
    *out = (struct advanced_entry){PROFILER__ADVANCED_ENTRY__INIT, PROFILER__ADVANCED_VALUE__INIT};
    out->entry.key = (char *)key;
    out->entry.value = &out->value;
    if (json_is_string(value)) {
        out->value.value_case = PROFILER__ADVANCED_VALUE__VALUE_STRING_VALUE;
        out->value.string_value = (char *)json_string_value(value);
    } else if (json_is_integer(value)) {
        out->value.value_case = PROFILER__ADVANCED_VALUE__VALUE_INT64_VALUE;
        out->value.int64_value = json_integer_value(value);
    } else {
        out->value.value_case = PROFILER__ADVANCED_VALUE__VALUE_BOOL_VALUE;
        out->value.bool_value = json_is_true(value);
    }
}

static Profiler__ProfileOptions make_options(const struct plan *plan, int64_t start_ns)
{
    const struct options *options = &plan->options;
    Profiler__ProfileOptions out = PROFILER__PROFILE_OPTIONS__INIT;

    out.version = 1; /* under version 0 the job replaces every level by its default */
    out.host_tracer_level = (uint32_t)options->host_tracer_level;
    out.device_tracer_level = (uint32_t)options->device_tracer_level;
    out.python_tracer_level = (uint32_t)options->python_tracer_level;
    out.enable_hlo_proto = options->enable_hlo_proto;
    out.include_dataset_ops = options->include_dataset_ops;
    out.raise_error_on_start_failure = options->raise_error_on_start_failure;
    out.start_timestamp_ns = (uint64_t)start_ns;
    out.duration_ms = (uint64_t)plan->duration_ms;
    out.repository_path = (char *)options->log_dir;
    out.session_id = (char *)options->session_id;
    return out;
}

void profiler_capture(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan,
                      int64_t start_ns)
{
    const size_t count = json_object_size(plan->options.advanced_configuration);
    AUTO_FREE struct advanced_entry *entries = memory_new(count, sizeof *entries);
    AUTO_FREE Profiler__AdvancedEntry **pointers = memory_new(count, sizeof(void *));
    AUTO_FREE char *root = location_of_session(plan->options.log_dir, NULL);
    Profiler__ProfileOptions options = make_options(plan, start_ns);
    Profiler__ProfileRequest request = PROFILER__PROFILE_REQUEST__INIT;

    options.advanced_configuration = pointers;
    FOREACH_MEMBER(key, value, plan->options.advanced_configuration) {
        const size_t i = options.n_advanced_configuration++;

        fill_entry(&entries[i], key, value);
        pointers[i] = &entries[i].entry;
    }
    request.opts = &options;
    request.duration_ms = options.duration_ms;
    request.repository_root = root;
    request.session_id = capture_name(plan);
    request.host_name = (char *)profiler->name;
    request.emit_xspace = !plan->job_writes;
    rpc_begin(rpc, profiler->channel, profiler->queue, SERVICE "Profile", 0);
    rpc_start(rpc, RPC_ASK, &request.base, NULL);
}

void profiler_use_up_stop(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan)
{
    Profiler__ProfileOptions options = PROFILER__PROFILE_OPTIONS__INIT;
    Profiler__ProfileRequest request = PROFILER__PROFILE_REQUEST__INIT;

    options.version = 1;
    options.duration_ms = request.duration_ms = 5;
    request.opts = &options;
    request.session_id = capture_name(plan);
    request.emit_xspace = true;
    rpc_begin(rpc, profiler->channel, profiler->queue, SERVICE "Profile", SHORT_CALL_MS);
    rpc_start(rpc, RPC_ASK | RPC_ANSWER, &request.base, NULL);
}

void profiler_terminate(const struct profiler *profiler, struct rpc *rpc, const struct plan *plan)
{
    Profiler__TerminateRequest request = PROFILER__TERMINATE_REQUEST__INIT;

    request.session_id = capture_name(plan);
    rpc_begin(rpc, profiler->channel, profiler->queue, SERVICE "Terminate", 0);
    rpc_start(rpc, RPC_ASK | RPC_ANSWER, &request.base, NULL);
}

/* A place in a reply's slices. Unpacking the reply would copy it, and it can be gigabytes. */
struct cursor {
    const grpc_slice *slice;
    size_t offset, left;
};

/* The next bytes that lie together, at most wanted. There must be some left. */
static size_t advance(struct cursor *cursor, size_t wanted, const uint8_t **bytes)
{
    for (; cursor->offset == GRPC_SLICE_LENGTH(*cursor->slice); cursor->slice++)
        cursor->offset = 0;

    const size_t size = MIN(wanted, GRPC_SLICE_LENGTH(*cursor->slice) - cursor->offset);

    *bytes = GRPC_SLICE_START_PTR(*cursor->slice) + cursor->offset;
    cursor->offset += size;
    cursor->left -= size;
    return size;
}

static bool read_varint(struct cursor *cursor, uint64_t *out)
{
    const uint8_t *byte;

    *out = 0;
    for (int shift = 0; shift < 64 && cursor->left > 0; shift += 7) {
        advance(cursor, 1, &byte);
        *out |= (uint64_t)(*byte & 0x7F) << shift;
        if (*byte < 0x80)
            return true;
    }
    return false;
}

/* Moves to the bytes of the XSpace: 1 if there is one, 0 if not, -1 if this is no protobuf message. */
static int find_xspace(struct cursor *cursor, uint64_t *size)
{
    const uint8_t *skipped;

    while (cursor->left > 0) {
        uint64_t tag;

        if (!read_varint(cursor, &tag))
            return -1;

        const unsigned type = tag & 7;

        if (type == PROTOBUF_C_WIRE_TYPE_64BIT || type == PROTOBUF_C_WIRE_TYPE_32BIT)
            *size = type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
        else if (type > PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !read_varint(cursor, size))
            return -1;
        if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
            continue;
        if (*size > cursor->left)
            return -1;
        if (tag == (XSPACE_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
            return 1;
        while (*size > 0)
            *size -= advance(cursor, *size, &skipped);
    }
    return 0;
}

static int write_file(struct cursor *cursor, size_t size, const char *folder, const char *name,
                      struct error *error)
{
    AUTO_WRITER struct writer *writer = NULL;
    AUTO_BUFFER struct buffer gathered = {0}; /* slices are too small for a write each */
    const uint8_t *bytes;

    if (writer_new(folder, name, &writer, error) < 0)
        return -1;
    while (size > 0) {
        const size_t got = advance(cursor, MIN(size, WRITE_BYTES), &bytes);

        size -= got;
        buffer_add(&gathered, bytes, got);
        if (gathered.size < WRITE_BYTES && size > 0)
            continue;
        if (writer_add(writer, gathered.data, gathered.size, error) < 0)
            return -1;
        gathered.size = 0;
    }
    return writer_finish(writer, error);
}

static int refuse(const struct rpc *rpc, struct error *error)
{
    rpc_error(rpc, error);
    if (strstr(error->message, "Another profiling session active"))
        error->code = ERROR_TARGET_BUSY;
    else if (error->code == ERROR_TARGET_UNREACHABLE)
        error_prefix(error, "the connection broke during the trace");
    else if (rpc->status == GRPC_STATUS_UNIMPLEMENTED)
        error_hint(error, "This is a gRPC server, but not JAX's profiler. Check the port.");
    return -1;
}

int profiler_keep_reply(const struct profiler *profiler, const struct rpc *rpc, struct capture *capture,
                        struct error *error)
{
    uint64_t size = 0;

    if (rpc->status != GRPC_STATUS_OK || !rpc->reply)
        return refuse(rpc, error);

    const grpc_slice_buffer *slices = &rpc->reply->data.raw.slice_buffer;
    struct cursor cursor = {slices->slices, 0, slices->length};
    const int found = find_xspace(&cursor, &size);

    if (found < 0)
        return FAIL_HINT(error, ERROR_TARGET_ERROR, "Check that this port is jax.profiler.start_server's.",
                         "the reply is not a profiler's");
    if (capture->plan.job_writes)
        return 0;
    if (found == 0 || size == 0)
        return FAIL_HINT(
            error, found ? ERROR_EMPTY_TRACE : ERROR_NO_FILES,
            "A trace over 2 GB comes back empty: trace less. An old JAX cannot send a trace back at all: "
            "add ?write=job to the target.",
            "the job's reply holds no trace");

    AUTO_FREE char *name = host_file_name(profiler->name);

    capture_report_incoming(capture, (int64_t)size);
    if (write_file(&cursor, size, capture->plan.folder, name, error) < 0)
        return -1;
    capture_report_file(capture, name, (int64_t)size);
    return 0;
}
