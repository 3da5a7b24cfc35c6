/* The job's process. It is forked before pathprof opens or changes anything, and is held until the service
 * listens, so it has the descriptors, limits and environment that pathprof was given. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "core/base/error.h"

struct child {
    pid_t pid; /* 0 before it is forked, and once it has ended */
    int socket;
    const char *program; /* NULL for Python */
    bool is_stopped, has_ended;
    int status;       /* as from waitpid(), once it has ended */
    int64_t ended_ms; /* wall time */
};

/* Notes which signals are blocked and ignored, to give the job the same. main() calls it first. */
void child_note_signals(void);

/* The words end with NULL, and with in_python they are Python's arguments. The job dies with the thread that
 * calls this, which must be the only one so far. */
int child_hold(struct child *child, const char *const *words, bool in_python, struct error *error);

/* For the job's environment. A NULL value removes the variable. */
void child_set_variable(const struct child *child, const char *name, const char *value);

void child_release(const struct child *child);

/* Once it has ended: fails with ERROR_NOT_FOUND if its program was missing, or ERROR_FORBIDDEN if that could
 * not be run. */
int child_check_start(const struct child *child, struct error *error);

/* Brings is_stopped, has_ended and status up to date, without waiting. */
void child_look(struct child *child);

/* Also ends a process that is still held. */
void child_clear(struct child *child);

/* Dies of the signal that a wait status names. If there is none, returns the status to exit with. */
int child_end_alike(int status);
