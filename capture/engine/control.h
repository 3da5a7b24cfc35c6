/* What callers can do with a trace that exists. A change is safe to report only once
 * engine_after_commit() has called back and the commit has not failed. */
#pragma once

#include "capture/engine/engine.h"

enum control {
    CONTROL_STOP,   /* end it, and keep the data */
    CONTROL_FINISH, /* wait no longer for the hosts that have not delivered */
    CONTROL_CANCEL, /* end it, and discard the data */
};

/* A trace that has ended is left alone. */
int control_trace(struct engine *engine, const char *id, enum control control, struct error *error);

/* Keeps what was found by reading the files of an ended trace again: the summary and, for a trace that had
 * succeeded on the job's word alone, the rest too. */
int control_keep_reading(struct engine *engine, struct verification *verification, struct error *error);
