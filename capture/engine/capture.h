/* Live traces. captures.c keeps them and their rows in step, lifecycle.c moves one along, and
 * chores.c has its slow work done. */
#pragma once

#include "capture/engine/state.h"

/* captures.c */

/* Takes a trace that is in the database, or in the open transaction. */
struct capture *capture_adopt(struct target *target, struct trace *trace);
struct capture *capture_find(const struct engine *engine, const char *id);

/* Has the trace written with the next commit. */
void capture_touch(struct capture *capture);

/* The only way in which a live trace changes state. */
bool capture_move(struct capture *capture, enum trace_event event);

/* Nothing more is being done for the trace: frees its target, and the capture once its ending is on disk. */
void capture_release(struct capture *capture);

/* Before and after each commit. */
void captures_save(struct engine *engine);
void captures_settle(struct engine *engine, bool committed);

/* For winding down. */
bool captures_running(const struct engine *engine);
void captures_stop_all(struct engine *engine);
void captures_interrupt(struct engine *engine);
void captures_free(struct engine *engine);

/* lifecycle.c */

/* Gives the trace its target and marks it running. Nothing reaches the job until that is on disk. */
void capture_begin(struct capture *capture);

/* Starts the driver, once the location is ready. */
void capture_drive(struct capture *capture);

/* Takes up a trace that the job is already taking, with this much of it left. */
void capture_follow(struct capture *capture, int64_t remaining_ms);

bool capture_has_ended(const struct capture *capture);
void capture_stop(struct capture *capture);
void capture_cancel(struct capture *capture);
void capture_succeed(struct capture *capture);
void capture_fail(struct capture *capture, const struct error *error);

/* Tells the driver what we now want, which can only grow more urgent. */
void capture_order(struct capture *capture, enum order order);

/* What drivers report. An ended trace no longer changes; the last says that the driver is done. */
void capture_on_host(struct capture *capture, const char *name, enum trace_state state,
                     const struct error *error);
void capture_on_warning(struct capture *capture, const char *code, const char *message);
void capture_on_incoming(struct capture *capture, int64_t bytes);
void capture_on_file(struct capture *capture, const char *name, int64_t bytes);
void capture_on_driven(struct capture *capture);

/* chores.c */

/* Readies the location of a trace that is running on disk, and goes on to capture_drive(). */
void capture_launch(struct capture *capture);

/* Reads the files, and ends the trace accordingly. */
void capture_verify(struct capture *capture);
