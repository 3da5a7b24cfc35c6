/* Targets, and the line of traces that wait for each. */
#pragma once

#include "capture/engine/state.h"

enum target_state {
    TARGET_READY,
    TARGET_BUSY,
    TARGET_DRAINING,
    TARGET_DISCONNECTED
};

int targets_configure(struct engine *engine, struct error *error);
void targets_free(struct engine *engine);

struct target *target_new(struct engine *engine, const char *name, const struct driver *driver);
void target_free(struct target *target);
struct target *target_find(const struct engine *engine, const char *name);

/* The target that a request means; name is NULL if it doesn't say. */
int target_choose(const struct engine *engine, const char *name, struct target **out, struct error *error);

enum target_state target_state(const struct target *target);

/* The id of the trace that keeps the target busy, ours or the job's, or NULL. */
const char *target_active_trace(const struct target *target);

/* Whether a trace that is due now would have to wait for another. */
bool target_is_taken(const struct target *target);

/* A guess at when it no longer is. */
int64_t target_free_in_ms(const struct target *target);

void target_enqueue(struct target *target, struct capture *capture, int64_t due_ms);
void target_dequeue(struct target *target, struct capture *capture);

/* Takes the capture out of the line, or off the target. */
void target_forget(struct target *target, struct capture *capture);

/* Has the line looked at before the next commit. Call it when the target may have become ready. */
void target_wake(struct target *target);

json_t *targets_to_json(const struct engine *engine);
