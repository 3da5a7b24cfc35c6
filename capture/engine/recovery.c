/* What the last process left. */
#include <sys/param.h>

#include "capture/engine/state.h"
#include "storage/files/local.h"

enum {
    PROFILER_RELEASE_MS = 500 /* for a job to notice that the last process has gone */
};

static int64_t remaining_ms(const struct live_trace *live)
{
    const int64_t duration_ms = live_duration_ms(live);

    if (live->trace->state != TRACE_RUNNING)
        return 0;
    return MIN(MAX(live->trace->started_ms + duration_ms - clock_wall_ms(), 0), duration_ms);
}

/* A crash can come between a file and its record, and nothing would ever prune that file. An upload that
 * it cut short is sent again, under another temporary name. */
static void take_stock(const struct engine_config *config, struct trace *trace)
{
    const char *folder = trace_own_folder(trace);
    AUTO_LISTING struct listing listing = {0};
    struct error ignored; /* whatever next uses the folder reports it */

    if (!folder || local_list(folder, &listing, &ignored) < 0)
        return;
    FOREACH_HOST(host, &trace->hosts) {
        AUTO_FREE char *name = host_file_name(host->name);
        const struct file *file = file_list_find(&listing.files, name);

        if (file)
            file_list_put(&trace->files, name, file->bytes)->copied = !trace->owns_files;
    }
    local_remove_parts(folder, &ignored);
    /* The crash may have come before the folder was made. */
    allow_list_make_folder(config->allow_list, folder, false, &ignored);
}

static void abandon(struct live_trace *live)
{
    struct trace *trace = live->trace;
    struct error error;

    if (live->schedule)
        schedule_drain(live->schedule, clock_now_ms() + PROFILER_RELEASE_MS +
                                           (live->driver->cannot_stop ? remaining_ms(live) + SECOND_MS : 0));
    if (trace->state == TRACE_QUEUED)
        error_set(&error, ERROR_TARGET_UNREACHABLE, "pathprof was restarted without the target %s",
                  trace->target);
    else
        error_set(&error, ERROR_INTERRUPTED, "pathprof stopped while the trace was %s",
                  trace_state_name(trace->state));
    if (trace_own_folder(trace))
        local_remove_if_empty(trace_own_folder(trace));
    lifecycle_fail(live, &error);
}

static bool has_all_files(const struct trace *trace)
{
    return trace->state == TRACE_COLLECTING && hosts_count_unended(&trace->hosts) == 0 &&
           trace->hosts.in_state[TRACE_SUCCEEDED] > 0;
}

static void recover(struct engine *engine, struct schedule *schedule, struct trace *trace)
{
    take_stock(&engine->config, trace);

    struct live_trace *live = live_adopt(engine, schedule, trace, ROW_ON_DISK);
    const int64_t due_ms =
        engine->booted_ms + MAX(trace->scheduled_ms, trace->created_ms) - engine->booted_wall_ms;

    live_touch(live);
    if (has_all_files(trace))
        lifecycle_verify(live);
    else if (schedule && trace->state == TRACE_QUEUED)
        schedule_add(schedule, live, due_ms);
    else if (schedule && schedule->driver->resume)
        lifecycle_resume(live, remaining_ms(live));
    else
        abandon(live);
}

int recover_traces(struct engine *engine, schedule_finder *find, void *context, struct error *error)
{
    json_auto_t *ids = NULL;

    if (store_live_ids(engine->store, &ids, error) < 0)
        return -1;
    FOREACH_ITEM(id, ids) {
        struct trace *trace;

        if (store_trace_get(engine->store, json_string_value(id), &trace, error) < 0)
            return -1;
        recover(engine, find(context, trace), trace);
    }
    return 0;
}
