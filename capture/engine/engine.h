/* The engine runs traces. Its one thread owns every live trace, target and rule, makes every transition
 * and is the database's only writer. It commits once for each turn of its loop, so requests that arrive
 * together share a sync. It never touches a job, a bucket or the disk that traces go to: that work is
 * done on other threads, which post back.
 *
 * Unless a function says otherwise it belongs to that thread, here and in every header of capture/
 * outside results/. Get there with engine_post(). */
#pragma once

#include "capture/engine/config.h"
#include "capture/results/verification.h"
#include "core/base/loop.h"
#include "storage/database/store.h"

struct engine;

enum {
    HISTOGRAM_BOUNDS = 11
};

extern const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t up_to[HISTOGRAM_BOUNDS], count;
    int64_t sum_ms;
};

/* What the engine has counted since it started. */
struct statistics {
    size_t live[TRACE_STATE_COUNT];
    uint64_t ended[TRACE_STATE_COUNT][SOURCE_COUNT], endings, bytes;
    struct histogram time_to_start, time_to_collect;
};

/* Any thread may call these. */

/* Opens the database. What config points to must outlive the engine. Until the engine is started, its
 * thread is the caller's. */
int engine_new(const struct engine_config *config, struct engine **out, struct error *error);
int engine_start(struct engine *engine, struct error *error);

/* Starts nothing more and stops what runs. What has not ended within grace_ms is interrupted. */
void engine_wind_down(struct engine *engine, int64_t grace_ms);
bool engine_is_down(const struct engine *engine);

/* Ends the thread, and drops the live traces, whose records are on disk. False if slow work is still under
 * way: nothing may then be freed, so exit the process. */
bool engine_halt(struct engine *engine);
void engine_free(struct engine *engine);

void engine_post(struct engine *engine, callback *call, void *context);
const struct engine_config *engine_config(const struct engine *engine);
const struct verifier *engine_verifier(const struct engine *engine);

/* Grows with every commit. */
uint64_t engine_version(const struct engine *engine);

/* False while the database cannot be written or is corrupt, and once winding down. */
bool engine_is_ready(const struct engine *engine);

/* On the engine's thread. */

/* Waits at most limit_ms (-1 for no limit) for something to do, does all that is due, and commits. This
 * is all that the thread does. True if there is more to commit, or slow work has yet to come back. */
bool engine_turn(struct engine *engine, int limit_ms);

/* Commits now, and says why that failed. */
int engine_commit(struct engine *engine, struct error *error);

/* Runs work on another thread, then done on the engine's. */
void engine_work(struct engine *engine, callback *work, callback *done, void *context);

/* Calls back once the changes so far are on disk, or have failed to get there. */
void engine_after_commit(struct engine *engine, callback *call, void *context);

/* Why the last commit failed, or NULL. */
const struct error *engine_commit_failure(const struct engine *engine);

/* Writes go into the next commit, which reports their failure. */
struct store *engine_store(const struct engine *engine);

/* Has the next commit reach the mirror, if there is one, at once and not with its next round. */
void engine_mirror_soon(struct engine *engine);

/* The loop is for a timer that is due at a given time. */
void engine_set_timer(const struct engine *engine, struct timer *timer, int64_t in_ms, callback *fire,
                      void *context);
void engine_clear_timer(const struct engine *engine, struct timer *timer);
struct loop *engine_loop(const struct engine *engine);

void engine_announce(const struct engine *engine, const char *topic);
const struct statistics *engine_statistics(const struct engine *engine);

/* Has a function told of what each live trace's files show. */
void engine_on_digest(struct engine *engine,
                      void (*call)(void *context, const struct trace *trace, const json_t *digest),
                      void *context);

/* Has a function told of each trace that we ordered, as it lets go of its target after held_ms. */
void engine_on_release(struct engine *engine,
                       void (*call)(void *context, const struct trace *trace, int64_t held_ms),
                       void *context);
