/* The reading of a process: the walk over its lines and events, which puts them all on one clock, and the
 * readers and stages that process.c calls. */
#pragma once

#include "analysis/timeline/open_ops.h"

struct scan {
    struct process *process;
    struct xspace *space;
    struct error *error;

    int64_t origin_ns; /* time 0 on the wall clock, since picoseconds since 1970 overflow; 0 until known */
    int64_t line_ps;
    struct interval time; /* of the current event */

    bool has_events;
    struct interval events; /* from the first event's start to the last one's end */
    struct open_ops open_ops;
    uint64_t main_thread_score;
    bool has_jobs_sample;   /* one that is not of the profiler's own start */
    int64_t stopping_since; /* the start of the latest samples, if they are of its stop; else 0 */
};

static inline int64_t scan_ps(int64_t ns)
{
    return MAX(MIN(ns, XSPACE_MAX_PS / 1000), -XSPACE_MAX_PS / 1000) * 1000;
}

/* These return as the reader's functions do. */
static inline int scan_next_line(struct scan *scan)
{
    const int more = xspace_next_line(scan->space, scan->error);
    const int64_t ns = scan->space->line.timestamp_ns;

    if (more > 0 && ns >= XSPACE_WALL_CLOCK_NS && scan->origin_ns == 0)
        scan->origin_ns = ns;
    scan->line_ps = scan_ps(ns >= XSPACE_WALL_CLOCK_NS ? ns - scan->origin_ns : ns);
    return more;
}

static inline int scan_next_event(struct scan *scan)
{
    const struct xevent *event = &scan->space->event;
    const int more = xspace_next_event(scan->space, scan->error);

    if (more <= 0)
        return more;

    const struct xstat *dropped = xevent_stat(event, ROLE_DROPPED);

    scan->time.start = scan->line_ps + event->offset_ps;
    scan->time.end = scan->time.start + event->duration_ps;

    /* The Python tracer ends the calls that are still open only well after the trace has stopped. */
    const struct interval seen = {scan->time.start,
                                  event->name->role == ROLE_FRAME ? scan->time.start : scan->time.end};

    scan->events = scan->has_events ? interval_hull(scan->events, seen) : seen;
    scan->has_events = true;
    if (event->name->role != ROLE_FRAME && event->name->role != ROLE_POOL)
        scan->process->last_event = MAX(scan->process->last_event, seen.end);
    if (event->name->role == ROLE_DROPPED || (dropped && dropped->bits != 0))
        scan->process->lost_events = true;
    return 1;
}

/* Every event is decoded, which proves the file whole. */
static inline int scan_skip_line(struct scan *scan)
{
    int more;

    while ((more = scan_next_event(scan)) > 0)
        continue;
    return more;
}

/* devices.c */

int devices_read_plane(struct scan *scan);

/* The current event, on a host's thread, has the stat hlo_op. */
void devices_add_cpu_op(struct scan *scan);

/* After the last plane. It puts first the devices that ran an op and are not SparseCores. */
void devices_seal(struct process *process);

/* Keeps the devices that ran an op. The others were needed only for the steps that they show. */
void devices_drop_unused(struct process *process);
void devices_clear(struct process *process);

/* threads.c */

int threads_read_plane(struct scan *scan);

/* tasks.c */

/* The end of a wait that outlasts the trace. */
#define TASKS_ENDLESS (3 * XSPACE_MAX_PS)

/* Of two events with the same times, the earlier kind holds the later. */
enum event_kind {
    EVENT_ANNOTATION,
    EVENT_FRAME,
    EVENT_DISPATCH,
    EVENT_TRACE,
    EVENT_COMPILE,
    EVENT_WAIT,
    EVENT_UPLOAD,
};

/* In events, a span's `what` is an index into the names, and its `number` is an enum event_kind. */
void tasks_find(struct process *process, struct spans *events, const struct names *names);

/* Gives a stretch to one task, whatever the thread seemed to do in it. */
void tasks_cover(struct main_thread *main, struct interval time, enum task_kind kind, const char *name);

/* After the last change to the doings: sets each task's callee. */
void tasks_settle_callees(struct main_thread *main);
void main_thread_clear(struct main_thread *main);

/* Adds the task if it is new. Code without a name is no task, and nor is one of too many. */
#define NO_TASK (-1)
int task_number(struct main_thread *main, enum task_kind kind, const char *name, const char *source);

/* NAME, from PjitFunction(NAME). */
const char *dispatched_function(const struct name *name, char out[NAME_SIZE]);

/* samples.c */

/* The current event is a sample. */
void samples_add(struct scan *scan);

/* After the last plane: fills the gaps between the main thread's tasks, and gives those their lines. */
void samples_apply(struct process *process);

/* compiles.c */

void compiles_add(struct process *process, struct interval time, uint32_t label);

/* The current event shows that JAX was compiling. */
void compiles_add_sign(struct scan *scan);

/* After the last plane: adds the compilations that were cut, and names those whose call was. */
void compiles_complete(struct process *process);

/* steps.c */

void steps_find(struct process *process);

/* edges.c */

/* Sets recording: the time in which the job's work would have left events. The profiler's own start and stop
 * look like silence too, and take seconds on an accelerator. */
void edges_find_recording(struct process *process);

/* Once the steps are known. Sets has_stopped if the recording ends with a long time in which the job got
 * nowhere. Sets looping to an op of the loop that a device has not left by then, if there is one. */
void edges_study_end(struct process *process);
