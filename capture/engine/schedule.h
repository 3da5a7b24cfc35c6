/* A target's traces: the one that has its profiler, and those that wait for their turn. */
#pragma once

#include "capture/engine/driver.h"
#include "capture/engine/engine.h"

enum target_state {
    TARGET_READY,
    TARGET_BUSY,
    TARGET_DRAINING,
    TARGET_DISCONNECTED
};

struct schedule;

/* name must outlive it. With job_writes, the job writes even a local trace itself. */
struct schedule *schedule_new(struct engine *engine, const char *name, const struct driver *driver,
                              void *target, bool job_writes);

/* Only while it has no traces. */
void schedule_free(struct schedule *schedule);

/* For the traces that begin from now on. */
void schedule_set_driver(struct schedule *schedule, const struct driver *driver);
void schedule_set_run(struct schedule *schedule, const char *run);
const struct driver *schedule_driver(const struct schedule *schedule);

/* Has the waiting traces looked at before the next commit. Call it when the availability has changed. */
void schedule_wake(struct schedule *schedule);

/* No trace begins until then, because the job's profiler is not known to be free. 0 says that it is. */
void schedule_drain(struct schedule *schedule, int64_t until_ms);

enum target_state schedule_state(const struct schedule *schedule);

/* The id of the trace that keeps the target busy, ours or the job's, or NULL. */
const char *schedule_active_trace(const struct schedule *schedule);

/* Whether any live trace is the target's, also one whose files are still being read. */
bool schedule_has_traces(const struct schedule *schedule);

/* Whether a trace from this source has the profiler, or waits for it. */
bool schedule_has_trace_from(const struct schedule *schedule, enum trace_source source);

/* Of the last trace that we ordered and that was not cancelled. */
const struct error *schedule_last_error(const struct schedule *schedule);

/* Gives the schedule of a stored trace's target, or NULL if that is gone or is reached in another way now. */
typedef struct schedule *schedule_finder(void *context, const struct trace *trace);

/* Takes up the traces that were live when the last process ended. Queued ones still run, an agent's waits
 * for its result, one that had all its files has them read, and the others fail: a start is never sent
 * twice. It looks at the traces' folders, so call it before the engine is started. */
int recover_traces(struct engine *engine, schedule_finder *find, void *context, struct error *error);
