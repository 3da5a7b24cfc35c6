/* The walk over one process's lines and events, which puts them all on one clock. */
#pragma once

#include "analysis/timeline/process.h"

struct scan {
    struct process *process;
    struct xspace *space;
    struct error *error;

    int64_t origin_ns; /* time 0 on the wall clock, since picoseconds since 1970 overflow; 0 until known */
    int64_t line_ps;
    struct interval time; /* of the current event */

    bool has_events;
    struct interval events; /* from the first event's start to the last one's end */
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
    if (event->name->role != ROLE_FRAME)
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
