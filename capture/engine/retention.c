/* Pruning goes from the oldest trace on, one removal at a time. A trace whose files cannot be removed, or
 * whose removal hangs, is passed over until the next round, so that it does not keep all later ones.
 * Only files that pathprof wrote are ever removed. */
#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/state.h"
#include "core/base/log.h"
#include "storage/files/local.h"

enum {
    RECORDS_AT_ONCE = 256, /* then other work gets a turn */
    PATIENCE_MS = 30000,
    MOST_HUNG_REMOVALS = 16, /* each holds a thread */
};

enum goal {
    KEEP,
    PRUNE_FILES,
    PRUNE_RECORD
};

struct removal {
    struct engine *engine;
    struct trace *trace; /* NULL to only let other work have a turn */
    enum goal goal;      /* KEEP for files that no record names any more */
    int64_t position;
    struct timer patience;
    struct error error;
};

static void remove_files(void *context)
{
    struct removal *removal = context;

    if (removal->trace)
        local_remove_trace(removal->trace, &removal->error);
}

static void pass_over(struct removal *removal)
{
    struct pruning *pruning = &removal->engine->pruning;

    if (removal->position > pruning->files_position) {
        if (pruning->stuck_bytes == 0)
            log_failure(LOG_LEVEL_WARNING, "files were not removed, and are passed over for now",
                        &removal->error);
        pruning->files_position = removal->position;
        pruning->stuck_bytes += trace_own_bytes(removal->trace);
    }
    if (removal->goal == PRUNE_RECORD) {
        pruning->records_position = removal->position;
        pruning->stuck_records++;
    }
}

static void lose_patience(void *context)
{
    const struct removal *hung = context;
    struct engine *engine = hung->engine;
    struct removal given_up = {engine, hung->trace, hung->goal, hung->position};

    error_set(&given_up.error, ERROR_STORAGE, "the disk of %s does not answer", hung->trace->location);
    pass_over(&given_up);
    engine->pruning.removal = NULL;
    engine->pruning.hung_removals++;
    retention_apply(engine);
}

/* The record may have changed, or gone, while its files were being removed. */
static void record_removal(const struct removal *removal)
{
    struct store *store = removal->engine->store;
    AUTO_TRACE struct trace *trace = NULL;
    struct error ignored;

    if (removal->goal == PRUNE_RECORD) {
        store_trace_delete(store, removal->trace->id, NULL);
    } else if (store_trace_get(store, removal->trace->id, &trace, &ignored) == 0) {
        trace->pruned_ms = clock_wall_ms();
        store_trace_update(store, trace, NULL);
    }
}

static void after_pruning(void *context)
{
    AUTO_FREE struct removal *removal = context;
    AUTO_TRACE struct trace *trace = removal->trace;
    struct engine *engine = removal->engine;
    const bool was_given_up = engine->pruning.removal != removal;

    engine_clear_timer(engine, &removal->patience);
    if (was_given_up)
        engine->pruning.hung_removals--;
    else
        engine->pruning.removal = NULL;
    if (trace && !removal->error.code)
        record_removal(removal);
    else if (trace && !was_given_up)
        pass_over(removal);
    if (!engine->commit_failure.code)
        retention_apply(engine);
}

static void prune_files(struct engine *engine, struct trace *trace, enum goal goal, int64_t position)
{
    struct removal *removal = NEW(struct removal);

    *removal = (struct removal){engine, trace, goal, position};
    engine->pruning.removal = removal;
    if (trace)
        engine_set_timer(engine, &removal->patience, PATIENCE_MS, lose_patience, removal);
    engine_work(engine, remove_files, after_pruning, removal);
}

static void after_discarding(void *context)
{
    AUTO_FREE struct removal *removal = context;

    if (removal->error.code)
        log_failure(LOG_LEVEL_WARNING, "files were not removed", &removal->error);
    trace_free(removal->trace);
}

void retention_discard(struct engine *engine, const struct trace *trace)
{
    if (!trace_own_folder(trace))
        return;

    struct removal *removal = NEW(struct removal);

    *removal = (struct removal){engine, trace_copy(trace), KEEP};
    engine_work(engine, remove_files, after_discarding, removal);
}

struct late_file {
    char *folder, *name;
    bool is_last; /* the trace has ended, so no other file is to come */
};

static void remove_late_file(void *context)
{
    const struct late_file *file = context;
    struct error error;

    if (local_remove_file(file->folder, file->name, &error) < 0)
        log_failure(LOG_LEVEL_WARNING, "a late file was not removed", &error);
    if (file->is_last)
        local_remove_if_empty(file->folder);
}

static void free_late_file(void *context)
{
    AUTO_FREE struct late_file *file = context;

    free(file->folder);
    free(file->name);
}

void retention_discard_late_file(struct engine *engine, const char *id, const char *folder, const char *name)
{
    const struct live_trace *live = live_find(engine, id);
    AUTO_TRACE struct trace *stored = NULL;
    struct error error;

    if (!live && store_trace_get(engine->store, id, &stored, &error) < 0 && error.code != ERROR_NOT_FOUND)
        return;

    const struct trace *trace = live ? live->trace : stored;
    const struct file *recorded = trace && !trace->pruned_ms ? file_list_find(&trace->files, name) : NULL;

    if (recorded && trace_owns_file(trace, recorded))
        return;

    struct late_file *file = NEW(struct late_file);

    *file = (struct late_file){text_copy(folder), text_copy(name), !trace || trace_state_ended(trace->state)};
    engine_work(engine, remove_late_file, free_late_file, file);
}

static bool is_too_old(const struct engine *engine, const struct trace *trace)
{
    /* A wall clock that jumps ahead must not make everything old. */
    const int64_t now_ms = MIN(clock_wall_ms(), engine->booted_wall_ms + clock_now_ms() - engine->booted_ms);

    return engine->config.keep_days > 0 &&
           (double)(now_ms - trace->finished_ms) > engine->config.keep_days * DAY_MS;
}

static int64_t needed_bytes(const struct engine *engine, const struct store_totals *totals)
{
    return totals->stored_bytes + engine->arrived_bytes + engine->incoming_bytes;
}

static bool lacks_room(const struct engine *engine, const struct store_totals *totals)
{
    return engine->config.keep_bytes > 0 && needed_bytes(engine, totals) > engine->config.keep_bytes;
}

/* The newest trace with files stays, however large: someone has just asked for it. */
static bool needs_its_room(const struct engine *engine, const struct trace *trace,
                           const struct store_totals *totals)
{
    return lacks_room(engine, totals) &&
           needed_bytes(engine, totals) - engine->pruning.stuck_bytes > trace_own_bytes(trace);
}

static enum goal find_next(const struct engine *engine, int64_t *position, struct trace **out)
{
    const struct pruning *pruning = &engine->pruning;
    struct store_totals totals;
    struct error ignored;

    if (store_totals(engine->store, &totals, &ignored) < 0)
        return KEEP;

    const int64_t ended = totals.traces - (int64_t)engine->unfinished_rows - pruning->stuck_records;

    if (engine->config.keep_traces > 0 && ended > engine->config.keep_traces) {
        *position = pruning->records_position;
        return store_oldest_ended(engine->store, false, position, out, &ignored) > 0 ? PRUNE_RECORD : KEEP;
    }
    *position = pruning->files_position;
    if (!(engine->config.keep_days > 0 || lacks_room(engine, &totals)) ||
        store_oldest_ended(engine->store, true, position, out, &ignored) <= 0)
        return KEEP;
    return is_too_old(engine, *out) || needs_its_room(engine, *out, &totals) ? PRUNE_FILES : KEEP;
}

/* Files go first, so that no crash leaves any that no record names. */
void retention_apply(struct engine *engine)
{
    const struct engine_config *config = &engine->config;

    if (engine->pruning.removal || engine->pruning.hung_removals >= MOST_HUNG_REMOVALS ||
        engine->winding_down || !(config->keep_days > 0 || config->keep_bytes || config->keep_traces))
        return;
    for (int i = 0; i < RECORDS_AT_ONCE; i++) {
        AUTO_TRACE struct trace *trace = NULL;
        int64_t position = 0;
        const enum goal goal = find_next(engine, &position, &trace);

        if (goal == KEEP)
            return;
        if (goal == PRUNE_FILES || trace_own_bytes(trace) > 0) {
            prune_files(engine, TAKE(trace), goal, position);
            return;
        }
        if (store_trace_delete(engine->store, trace->id, NULL) < 0)
            return;
    }
    prune_files(engine, NULL, KEEP, 0);
}

void retention_make_room(struct engine *engine)
{
    struct store_totals totals;
    struct error ignored;

    if (engine->config.keep_bytes > 0 && store_totals(engine->store, &totals, &ignored) == 0 &&
        lacks_room(engine, &totals))
        retention_apply(engine);
}

void retention_begin_round(struct engine *engine)
{
    if (!engine->pruning.removal)
        engine->pruning = (struct pruning){.hung_removals = engine->pruning.hung_removals};
    retention_apply(engine);
}
