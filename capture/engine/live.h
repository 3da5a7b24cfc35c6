/* A live trace is one for which the engine still has something to do. This is what a driver may ask and
 * tell of one that it has. The first ending is final, so whatever is told after it changes nothing. */
#pragma once

#include "capture/engine/schedule.h"

/* NULL if there is none. An alias will not do. */
struct live_trace *live_find(const struct engine *engine, const char *id);

/* After changing the record, or one host or file of it, say so with the matching function below. The
 * last two cost the same however large the trace is. */
struct trace *live_record(struct live_trace *live);
void live_touch(struct live_trace *live);
void live_touch_host(struct live_trace *live, const struct host *host);
void live_touch_file(struct live_trace *live, const struct file *file);

enum order live_order(const struct live_trace *live);

/* How long the job is to trace, which is never 0. */
int64_t live_duration_ms(const struct live_trace *live);

/* A host goes from queued through running and collecting to its end. error is for TRACE_FAILED. */
void live_on_host(struct live_trace *live, struct host *host, enum trace_state state,
                  const struct error *error);
void live_on_warning(struct live_trace *live, const char *code, const char *message);

/* Before and after writing a file into the trace's own folder. Room is made for the bytes announced. */
void live_on_incoming(struct live_trace *live, int64_t bytes);
void live_on_file(struct live_trace *live, const char *name, int64_t bytes);

/* The job has named the folder otherwise than it was told to. */
void live_on_folder_unknown(struct live_trace *live);

/* The driver is done with the trace, and must not use it again. */
void live_on_released(struct live_trace *live);

/* Takes a running trace that the job began by itself. The caller then has it, as after a driver's start. */
struct live_trace *live_follow(struct schedule *schedule, struct trace *trace);

/* Removes one file that was written for a trace too late, in the background, unless the trace has it on
 * record. Nothing else in the folder is touched, since other hosts may be writing there. */
void retention_discard_late_file(struct engine *engine, const char *id, const char *folder, const char *name);
