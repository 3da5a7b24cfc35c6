#pragma once

#include "capture/engine/schedule.h"

/* Gives the schedule of a stored trace's target, or NULL if that is gone or is reached in another way now. */
typedef struct schedule *schedule_finder(void *context, const struct trace *trace);

/* Takes up the traces that were live when the last process ended. Queued ones still run, an agent's waits
 * for its result, one that had all its files has them read, and the others fail: a start is never sent
 * twice. It looks at the traces' folders, so call it before the engine is started. */
int recover_traces(struct engine *engine, schedule_finder *find, void *context, struct error *error);
