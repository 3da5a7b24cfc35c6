#include "capture/engine/recovery.h"

#include <sys/param.h>

#include "capture/engine/capture.h"
#include "capture/targets/agents/agents.h"
#include "capture/targets/targets.h"
#include "storage/files/local.h"

enum {
    PROFILER_RELEASE_MS = 500
}; /* for a job to notice that the last process has gone */

static int64_t remaining_ms(const struct engine *engine, const struct trace *trace)
{
    const int64_t asked_ms = json_get_integer(trace->options, "duration_ms");
    const int64_t duration_ms = asked_ms ? asked_ms : engine->config.max_duration_ms;

    if (trace->state != TRACE_RUNNING)
        return 0;
    return MIN(MAX(trace->started_ms + duration_ms - clock_wall_ms(), 0), duration_ms);
}

/* The trace's target, if it is still reached in the same way. */
static struct target *find_target(struct engine *engine, const struct trace *trace)
{
    const char *backend = json_get_text(trace->notes, "backend");
    struct target *target = target_find(engine, trace->target);

    if (!target && *backend)
        target = agents_expect(engine, trace->target, backend);
    return target && (target->address == NULL) == (*backend != '\0') ? target : NULL;
}

/* A crash can come between a file and its record, and nothing would ever prune that file. */
static void record_delivered_files(struct trace *trace)
{
    AUTO_LISTING struct listing listing = {0};
    struct error ignored;
    size_t index;
    json_t *host;

    local_list(trace->location, &listing, &ignored);
    json_array_foreach(trace->hosts, index, host) {
        AUTO_FREE char *name = host_file_name(json_get_text(host, "name"));
        const struct file *file = file_list_find(&listing.files, name);

        if (file)
            files_record(trace->files, name, file->bytes);
    }
}

static int abandon(struct engine *engine, struct trace *trace, struct target *target, struct error *error)
{
    struct error ignored;

    if (target)
        target->draining_until_ms =
            clock_now_ms() + PROFILER_RELEASE_MS +
            (target->driver->cannot_stop ? remaining_ms(engine, trace) + SECOND_MS : 0);
    if (trace->state == TRACE_QUEUED)
        error_set(&trace->error, ERROR_TARGET_UNREACHABLE, "pathprof was restarted without the target %s",
                  trace->target);
    else
        error_set(&trace->error, ERROR_INTERRUPTED, "pathprof stopped while the trace was %s",
                  trace_state_name(trace->state));
    if (trace->owns_files)
        record_delivered_files(trace);
    trace_move(trace, ON_ERROR);
    metrics_count_ending(&engine->metrics, trace, -1);
    if (trace->owns_files)
        local_remove(trace->location, NULL, &ignored);
    return store_trace_update(engine->store, trace, error);
}

/* An upload that the crash cut short is sent again, under another temporary name. */
static void remove_partial_files(const struct trace *trace)
{
    struct error ignored; /* the next upload reports it */

    if (!trace->owns_files)
        return;
    local_remove(trace->location, NULL, &ignored);
    local_make_folder(trace->location, false, &ignored); /* it went too, if it was empty */
}

static int recover(struct engine *engine, const char *id, struct error *error)
{
    AUTO_TRACE struct trace *trace = NULL;

    if (store_trace_get(engine->store, id, &trace, error) < 0)
        return -1;

    struct target *target = find_target(engine, trace);

    if (!target || (target->address && trace->state != TRACE_QUEUED))
        return abandon(engine, trace, target, error);
    if (trace->state != TRACE_QUEUED)
        remove_partial_files(trace);

    struct capture *capture = capture_adopt(target, TAKE(trace));
    const struct trace *record = capture->trace;

    capture->durable = true;
    if (record->state == TRACE_QUEUED)
        target_enqueue(target, capture,
                       engine->booted_ms + MAX(record->scheduled_ms, record->created_ms) -
                           engine->booted_wall_ms);
    else
        agents_resume(capture, remaining_ms(engine, record));
    return 0;
}

int recover_traces(struct engine *engine, struct error *error)
{
    json_auto_t *ids = NULL;
    size_t index;
    json_t *id;

    if (store_live_ids(engine->store, &ids, error) < 0)
        return -1;
    json_array_foreach(ids, index, id) {
        if (recover(engine, json_string_value(id), error) < 0)
            return -1;
    }
    if (agents_expect_remembered(engine, error) < 0)
        return -1;
    return store_commit(engine->store, error);
}
