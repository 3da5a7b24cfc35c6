/* Walks a process's planes, and hands each line to the reader of its kind. */
#include "analysis/timeline/process.h"

#include "analysis/timeline/scan.h"

#define MAX_DISTINCT_PLANES 1024
#define MAX_LABELS 4096

static bool is_device_plane(const char *name)
{
    return starts_with_any(name, WORDS("/device:TPU:", "/device:GPU:"));
}

/* What must be known before any event is read. */
struct outline {
    uint64_t end;                        /* of the process's planes */
    uint64_t names[MAX_DISTINCT_PLANES]; /* the hashes of those that a process has only once */
    size_t name_count;
    int64_t start_ns, stop_ns;
};

static bool begins_next_process(struct outline *outline, const char *plane)
{
    const uint64_t name = hash_text(0, plane);

    if (!is_device_plane(plane) && !is_any(plane, WORDS("/host:CPU", XSPACE_METADATA_PLANE)))
        return false;
    for (size_t i = 0; i < outline->name_count; i++)
        if (outline->names[i] == name)
            return true;
    if (outline->name_count < MAX_DISTINCT_PLANES)
        outline->names[outline->name_count++] = name;
    return false;
}

static int read_outline(struct process *process, struct xspace *space, struct outline *outline,
                        struct error *error)
{
    const struct xplane *plane = &space->plane;
    int more;

    while ((more = xspace_next_plane(space, error)) > 0 && !begins_next_process(outline, plane->name)) {
        outline->end = xspace_position(space);
        if (is_device_plane(plane->name))
            process->platform = PLATFORM_ACCELERATOR;
        if (text_equal(plane->name, XSPACE_METADATA_PLANE) &&
            programs_list(&process->programs, space, error) < 0)
            return -1;
        if (text_equal(plane->name, XSPACE_CLOCK_PLANE)) {
            if (xspace_enter_plane(space, error) < 0)
                return -1;
            outline->start_ns = plane->start_time_ns;
            outline->stop_ns = plane->stop_time_ns;
            process->host_tracer_off = plane->host_tracer_off;
        }
    }
    if (more == 0)
        outline->end = space->size;
    return more < 0 ? -1 : 0;
}

static int skip_lines(struct scan *scan)
{
    int more;

    while ((more = scan_next_line(scan)) > 0)
        if (scan_skip_line(scan) < 0)
            return -1;
    return more;
}

static int read_plane(struct scan *scan)
{
    struct process *process = scan->process;
    const struct xplane *plane = &scan->space->plane;

    if (xspace_enter_plane(scan->space, scan->error) < 0)
        return -1;
    process->lost_events |= plane->dropped_events;
    if ((plane->event_names.overflowed || plane->stat_names.overflowed) && !process->crowded_plane[0])
        TEXT_PRINT(process->crowded_plane, "%s", plane->name);
    if (is_device_plane(plane->name))
        return devices_read_plane(scan);
    if (!text_starts(plane->name, "/host:") || text_equal(plane->name, XSPACE_METADATA_PLANE))
        return skip_lines(scan);
    process->has_host_plane = true;
    return threads_read_plane(scan);
}

static void finish(struct process *process, const struct scan *scan, const struct outline *outline)
{
    process->trace = scan->has_events ? scan->events : (struct interval){0};
    if (outline->start_ns > 0 && outline->stop_ns > outline->start_ns)
        process->trace = interval_hull(process->trace,
                                       (struct interval){0, scan_ps(outline->stop_ns - outline->start_ns)});
    if (scan->stopping_since > 0)
        process->between_calls.end = MIN(process->between_calls.end, scan->stopping_since);
    spans_sort(&process->markers);
    spans_sort(&process->dispatches);
    spans_sort(&process->sampled.doings);
    devices_seal(process);
    edges_find_recording(process);
    compiles_complete(process);
    samples_apply(process);
    tasks_settle_callees(&process->main);
    steps_find(process);
    devices_drop_unused(process);

    const double busy_ps = usage_busy(process_usage(process, process->busy));
    const struct interval window = process_window(process);

    ops_find_shares(&process->ops, window,
                    busy_ps > 0 ? usage_busy(process_usage(process, window)) / busy_ps : 0);
    edges_study_end(process);
}

int process_read(struct xspace *space, struct process **out, struct error *error)
{
    AUTO_PROCESS struct process *process = NEW(struct process);
    const uint64_t start = xspace_position(space), events_before = space->event_count;
    struct outline outline = {0};

    process->last_event = process->last_run = process->last_call = INT64_MIN;
    process->between_calls = (struct interval){INT64_MIN, INT64_MAX};
    APPEND(process->labels, process->label_count) = NULL;
    if (read_outline(process, space, &outline, error) < 0)
        return -1;

    struct scan scan = {process, space, error, .origin_ns = outline.start_ns, .open_ops.ops = &process->ops};
    int more = 1;

    xspace_seek(space, start);
    while (more > 0 && xspace_position(space) < outline.end && (more = xspace_next_plane(space, error)) > 0)
        more = read_plane(&scan) < 0 ? -1 : more;
    open_ops_finish(&scan.open_ops);
    if (more < 0)
        return -1;
    process->event_count = space->event_count - events_before;
    finish(process, &scan, &outline);
    *out = TAKE(process);
    return 0;
}

void process_release(struct process **variable)
{
    struct process *process = *variable;

    if (!process)
        return;
    devices_clear(process);
    ops_clear(&process->ops);
    programs_clear(&process->programs);
    spans_clear(&process->markers);
    spans_clear(&process->dispatches);
    spans_clear(&process->compiles);
    spans_clear(&process->compiler_signs);
    main_thread_clear(&process->main);
    main_thread_clear(&process->sampled);
    spans_clear(&process->sampled_devices);
    texts_clear(&process->texts);
    free(process->labels);
    free(process->steps.bounds);
    free(process);
}

uint32_t process_label(struct process *process, const char *text)
{
    const char *kept = process->label_count < MAX_LABELS ? texts_keep(&process->texts, text) : NULL;
    uint32_t label = 0;

    while (label < process->label_count && process->labels[label] != kept)
        label++;
    if (label == process->label_count)
        APPEND(process->labels, process->label_count) = kept;
    return label;
}

struct usage process_usage(struct process *process, struct interval time)
{
    const double share = process->core_count > 0 ? 1 / (double)process->core_count : 0;
    struct usage mean = {0};

    for (size_t i = 0; i < process->core_count; i++)
        mean = usage_plus(mean, share, activity_during(&process->devices[i]->activity, time));
    return mean;
}

double process_starved_ps(struct process *process, struct interval time)
{
    const struct usage usage = process_usage(process, time);

    return process->core_count > 0 ? MAX(0, (double)interval_length(time) - usage_busy(usage) - usage.running)
                                   : 0;
}

struct interval process_window(const struct process *process)
{
    const struct steps *steps = &process->steps;

    return steps->pace.count > 0 ? (struct interval){steps->bounds[0], steps->bounds[steps->pace.count]}
                                 : process->busy;
}
