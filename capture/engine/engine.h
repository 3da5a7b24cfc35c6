/* The engine runs traces. Its one thread owns every live trace, target and rule, makes every
 * transition and is the database's only writer. It commits once for each turn of its loop, so
 * requests that arrive together share a sync. Slow work goes to other threads, which post back.
 *
 * The functions here may be called from any thread unless they say otherwise. Those in the other
 * headers that take an engine belong to its thread: get there with engine_post(). */
#pragma once

#include "core/base/calls.h"
#include "core/model/trace.h"
#include "storage/files/allow_list.h"
#include "storage/files/files.h"

struct engine_config {
    const char *database;
    const char *log_dir; /* in its real form */
    const struct allow_list *allow_list;
    struct files *files;
    const json_t *targets;    /* an array of "[NAME=]URL" */
    const char *target_token; /* for http:// targets, or NULL */
    const char *rules_file;
    bool allow_proxy_session;
    int64_t max_duration_ms, max_queued, collect_timeout_ms;
    double keep_days;                /* 0 keeps all */
    int64_t keep_bytes, keep_traces; /* likewise */
    double max_auto_percent;

    /* Called on the engine's thread with the id of a trace whose ending is on disk, or the name of a
     * target that has a new order for its agents. */
    void (*announce)(void *listener, const char *topic);
    void *listener;
};

struct engine;

/* Opens the database and takes up what the last process left. What config points to must outlive it. */
int engine_new(const struct engine_config *config, struct engine **out, struct error *error);
int engine_start(struct engine *engine, struct error *error);

/* Starts nothing more and stops what runs. What has not ended within grace_ms is interrupted. */
void engine_wind_down(struct engine *engine, int64_t grace_ms);
bool engine_is_down(const struct engine *engine);

/* Ends the thread. False if slow work is still under way: the engine then stays, so exit the process. */
bool engine_free(struct engine *engine);

void engine_post(struct engine *engine, callback *call, void *context);

/* Grows with every commit. */
uint64_t engine_version(const struct engine *engine);

/* False while the database cannot be written, and once winding down. */
bool engine_is_ready(const struct engine *engine);

/* On the engine's thread: calls back once the changes so far are on disk, or have failed to get there. */
void engine_after_commit(struct engine *engine, callback *call, void *context);

/* On the engine's thread: why the last commit failed, or NULL. */
const struct error *engine_commit_failure(const struct engine *engine);
