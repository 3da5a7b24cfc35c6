/* Turns the main thread's nested events into one task at a time, in the user's terms. */
#pragma once

#include "analysis/timeline/process.h"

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
