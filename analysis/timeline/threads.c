/* Reads a host's plane: step markers, calls of jitted functions, compilations, allocations, the ops of CPU
 * devices, and what the main thread did. */
#include "analysis/timeline/scan.h"

/* The most that lies between an op's end being noted and the event before it. */
#define NOTING_PS (PS_PER_MS / 20)

/* The line being read. */
struct thread {
    struct scan *scan;
    struct spans events; /* those that tell what it did; see tasks_find() */
    uint64_t calls;      /* markers and dispatches */
    bool is_compilers;

    /* The latest dispatch that is not within another. */
    struct span call;
    uint32_t call_label;
    bool has_call;
    int64_t call_traced_until; /* INT64_MIN unless it traced or compiled */

    struct span marker;       /* the latest */
    struct interval run_part; /* the latest that is not within another */

    /* A wait is two instants, at its start and at its end. Either may lie outside the trace. */
    bool is_waiting;
    struct span wait;
    int64_t last_seen;
};

/* A marker's name, or the function of PjitFunction(NAME). */
static uint32_t label_of(struct process *process, struct name *name)
{
    char function[NAME_SIZE];

    if (name->label == 0)
        name->label = process_label(process, name->role == ROLE_DISPATCH ? dispatched_function(name, function)
                                                                         : name->text);
    return name->label;
}

static struct span span_of_event(const struct scan *scan, enum event_kind kind)
{
    const struct names *names = &scan->space->plane.event_names;
    const struct name *name = scan->space->event.name;

    return (struct span){scan->time, name == &names->unknown ? UINT32_MAX : (uint32_t)(name - names->all),
                         kind};
}

static void keep_event(struct thread *thread, enum event_kind kind)
{
    spans_add_long(&thread->events, span_of_event(thread->scan, kind));
}

static bool is_within_call(const struct thread *thread)
{
    const struct interval time = thread->scan->time;

    return thread->has_call && time.start >= thread->call.time.start && time.end <= thread->call.time.end;
}

static void count_call(struct thread *thread, struct spans *list, uint32_t label, uint32_t number)
{
    struct process *process = thread->scan->process;

    spans_add(list, (struct span){thread->scan->time, label, number}, SPANS_MAX);
    process->last_call = MAX(process->last_call, thread->scan->time.start);
    thread->calls++;
}

/* A call that compiles is busy with that until it runs the program. */
static void end_call(struct thread *thread)
{
    const struct span *call = &thread->call;

    if (thread->has_call && thread->call_traced_until > call->time.start)
        spans_add_long(&thread->events,
                       (struct span){{call->time.start, thread->call_traced_until}, call->what, EVENT_TRACE});
}

static void add_dispatch(struct thread *thread)
{
    struct process *process = thread->scan->process;

    end_call(thread);
    thread->call = span_of_event(thread->scan, EVENT_DISPATCH);
    thread->call_label = label_of(process, thread->scan->space->event.name);
    thread->has_call = true;
    thread->call_traced_until = INT64_MIN;
    count_call(thread, &process->dispatches, thread->call_label, 0);
    spans_add_long(&thread->events, thread->call);
}

static void add_compiling(struct thread *thread, enum role role)
{
    struct scan *scan = thread->scan;
    struct span stage = span_of_event(scan, role == ROLE_COMPILE ? EVENT_COMPILE : EVENT_TRACE);
    const bool in_call = is_within_call(thread);

    if (in_call) {
        thread->call_traced_until = thread->call.time.end;
        stage.what = thread->call.what;
    }
    if (!in_call || role == ROLE_COMPILE)
        spans_add_long(&thread->events, stage);
    if (role == ROLE_COMPILE)
        compiles_add(scan->process, scan->time, in_call ? thread->call_label : 0);
    else if (role == ROLE_LOWER && !in_call)
        compiles_add_sign(scan);
}

static void add_wait(struct thread *thread)
{
    const struct xevent *event = &thread->scan->space->event;
    struct span wait = span_of_event(thread->scan, EVENT_WAIT);

    if (xevent_stat(event, ROLE_PRODUCER) && text_ends(event->name->text, "Await")) {
        thread->wait = wait;
        thread->is_waiting = true;
        return;
    }
    if (xevent_stat(event, ROLE_CONSUMER) && text_ends(event->name->text, "Await")) {
        wait.time.start =
            MIN(wait.time.start, thread->is_waiting ? thread->wait.time.start : thread->last_seen);
        thread->is_waiting = false;
    }
    spans_add_long(&thread->events, wait);
}

static void add_allocation(struct scan *scan)
{
    const struct xevent *event = &scan->space->event;
    const double peak = xevent_number(event, ROLE_PEAK_BYTES),
                 available = xevent_number(event, ROLE_AVAILABLE_BYTES);
    char allocator[NAME_SIZE];

    if (peak <= scan->process->peak_bytes || mentions_any(xspace_text(scan->space, ROLE_ALLOCATOR, allocator),
                                                          WORDS("host", "Host", "cpu", "CPU")))
        return;
    scan->process->peak_bytes = peak;
    scan->process->limit_bytes = available > 0 ? available + xevent_number(event, ROLE_ALLOCATED_BYTES) +
                                                     xevent_number(event, ROLE_RESERVED_BYTES)
                                               : 0;
}

static void add_frame(struct thread *thread)
{
    struct interval *between = &thread->scan->process->between_calls;
    const char *name = thread->scan->space->event.name->text;

    if (text_ends(name, " start_trace"))
        between->start = MAX(between->start, thread->scan->time.end);
    else if (text_ends(name, " stop_trace"))
        between->end = MIN(between->end, thread->scan->time.start);
    keep_event(thread, EVENT_FRAME);
}

/* A marker around a part of the step that calls nothing, such as its input, is an annotation like any other.
 */
static void keep_marker(struct thread *thread, int64_t now)
{
    const struct interval time = thread->marker.time;

    if (thread->has_call && thread->call.time.start < time.start && time.start < time.end && time.end <= now)
        spans_add_long(&thread->events, thread->marker);
}

static void add_marker(struct thread *thread, uint32_t number)
{
    struct scan *scan = thread->scan;

    keep_marker(thread, scan->time.start);
    thread->marker = span_of_event(scan, EVENT_ANNOTATION);
    count_call(thread, &scan->process->markers, label_of(scan->process, scan->space->event.name), number);
}

/* What happens within a call is JAX's business. A marker there fires while JAX traces, and marks no step. */
static void add_own_event(struct thread *thread)
{
    const struct xevent *event = &thread->scan->space->event;
    const struct xstat *step = xevent_stat(event, ROLE_STEP_NUM);

    if (step)
        add_marker(thread, (uint32_t)step->bits);
    else if (event->name->role == ROLE_DISPATCH)
        add_dispatch(thread);
    else if (event->name->role == ROLE_WAIT)
        add_wait(thread);
    else if (event->name->role == ROLE_UPLOAD)
        keep_event(thread, EVENT_UPLOAD);
    else if (event->name->role == ROLE_FRAME)
        add_frame(thread);
    else if (event->name->role != ROLE_RUNTIME && !xevent_stat(event, ROLE_RUNTIME_FILE))
        keep_event(thread, EVENT_ANNOTATION);
    thread->last_seen = thread->scan->time.start;
}

/* The thread that finishes an op first runs those that waited for it, and only then notes its end. */
static void end_op(const struct thread *thread)
{
    const int64_t noted = thread->scan->time.start, since = noted - thread->run_part.end;
    const struct xstat *id = xevent_stat(&thread->scan->space->event, ROLE_CONSUMER);

    if (id)
        open_ops_end(&thread->scan->open_ops, id->bits,
                     since >= 0 && since < NOTING_PS ? thread->run_part.start : noted);
}

static void add_event(struct thread *thread)
{
    struct scan *scan = thread->scan;
    const struct xevent *event = &scan->space->event;
    const enum role role = event->name->role;

    if (xevent_stat(event, ROLE_HLO_OP)) {
        if (scan->process->platform == PLATFORM_CPU)
            devices_add_cpu_op(scan);
    } else if (xevent_stat(event, ROLE_PEAK_BYTES)) {
        add_allocation(scan);
    } else if (role == ROLE_OP_END) {
        end_op(thread);
    } else if (role == ROLE_RUN_PART) {
        thread->run_part = scan->time.end > thread->run_part.end ? scan->time : thread->run_part;
    } else if (role == ROLE_SAMPLE) {
        samples_add(scan);
    } else if (role == ROLE_TRACE || role == ROLE_LOWER || role == ROLE_COMPILE) {
        add_compiling(thread, role);
    } else if (role == ROLE_FIRST_RUN) {
        if (is_within_call(thread) && thread->call_traced_until != INT64_MIN)
            thread->call_traced_until = scan->time.start;
    } else if (role == ROLE_COMPILER || thread->is_compilers) {
        compiles_add_sign(scan);
    } else if (role != ROLE_LAUNCH && role != ROLE_POOL && !is_within_call(thread)) {
        add_own_event(thread);
    }
}

/* Without calls, a Python thread with events of its own is the best guess. The agent's are never the job's.
 */
static uint64_t score_of(const struct thread *thread, const char *name)
{
    if (text_starts(name, "pathprof"))
        return 0;
    return 2 * thread->calls +
           (thread->events.count > 0 && starts_with_any(name, WORDS("python", "main", "MainThread")));
}

static int read_thread(struct scan *scan, struct spans *main_events)
{
    struct thread thread = {
        scan, .is_compilers = mentions_any(scan->space->line.name, WORDS("PjRtCompiler", "-codegen")),
        .last_seen = scan->line_ps};
    int more;

    while ((more = scan_next_event(scan)) > 0)
        add_event(&thread);
    ops_end_line(&scan->process->ops);
    end_call(&thread);
    if (thread.is_waiting) {
        thread.wait.time.end = TASKS_ENDLESS;
        spans_add_long(&thread.events, thread.wait);
    }

    const uint64_t score = score_of(&thread, scan->space->line.name);

    if (score > scan->main_thread_score) {
        scan->main_thread_score = score;
        spans_clear(main_events);
        *main_events = thread.events;
    } else {
        spans_clear(&thread.events);
    }
    return more;
}

static bool launches_on_accelerator(const struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (names->all[i].role == ROLE_LAUNCH)
            return true;
    return false;
}

int threads_read_plane(struct scan *scan)
{
    AUTO(spans_clear) struct spans main_events = {0};
    struct process *process = scan->process;
    const struct names *names = &scan->space->plane.event_names;
    int more;

    if (process->device_count == 0 && launches_on_accelerator(names))
        process->platform = PLATFORM_ACCELERATOR;
    while ((more = scan_next_line(scan)) > 0)
        if (read_thread(scan, &main_events) < 0)
            return -1;
    if (main_events.count > 0)
        tasks_find(process, &main_events, names);
    return more;
}
