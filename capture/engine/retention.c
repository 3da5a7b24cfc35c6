#include "capture/engine/retention.h"

#include <stdlib.h>
#include <sys/param.h>

#include "capture/targets/targets.h"
#include "core/base/log.h"
#include "storage/files/local.h"

enum {
    RECORDS_AT_ONCE = 256
}; /* then other work gets a turn */

enum verdict {
    KEEP,
    PRUNE_FILES,
    PRUNE_RECORD
};

struct removal {
    struct engine *engine;
    char *folder;
    json_t *files;
    struct trace *trace; /* the record to change afterwards, or NULL */
    enum verdict verdict;
    struct error error;
};

static void remove_files(void *context)
{
    struct removal *removal = context;

    if (removal->folder && local_remove(removal->folder, removal->files, &removal->error) < 0)
        log_failure(LOG_LEVEL_WARNING, "files were not removed", &removal->error);
}

static void after_removal(void *context)
{
    AUTO_FREE struct removal *removal = context;
    AUTO_TRACE struct trace *trace = removal->trace;
    struct engine *engine = removal->engine;

    free(removal->folder);
    json_decref(removal->files);
    if (removal->verdict == KEEP)
        return;
    engine->pruning = false;
    if (removal->error.code)
        return; /* until the next round of housekeeping */
    if (trace && removal->verdict == PRUNE_RECORD) {
        store_trace_delete(engine->store, trace->id, &removal->error);
    } else if (trace) {
        trace->pruned_ms = clock_wall_ms();
        store_trace_update(engine->store, trace, &removal->error);
    }
    retention_apply(engine);
}

static void start_removal(struct engine *engine, const char *folder, const json_t *files, struct trace *trace,
                          enum verdict verdict)
{
    struct removal *removal = NEW(struct removal);

    *removal = (struct removal){engine, text_copy(folder), json_deep_copy(files), trace, verdict};
    engine->pruning |= verdict != KEEP;
    engine_work(engine, remove_files, after_removal, removal);
}

void retention_discard(struct engine *engine, const char *folder, const json_t *files)
{
    start_removal(engine, folder, files, NULL, KEEP);
}

void retention_discard_file(struct engine *engine, const struct trace *trace, const char *name)
{
    json_auto_t *files = json_pack("[{ss}]", "name", name);

    if (!json_find(trace->files, "name", name))
        retention_discard(engine, trace->location, files);
}

static int64_t incoming_bytes(const struct engine *engine)
{
    const struct target *target;
    int64_t total = 0;

    TAILQ_FOREACH(target, &engine->targets, link) {
        total += target->active ? MAX(target->active->incoming_bytes, 0) : 0;
    }
    return total;
}

static bool is_too_old(const struct engine *engine, const struct trace *trace)
{
    /* A wall clock that jumps ahead must not make everything old. */
    const int64_t now_ms = MIN(clock_wall_ms(), engine->booted_wall_ms + clock_now_ms() - engine->booted_ms);

    return engine->config.keep_days > 0 &&
           (double)(now_ms - trace->finished_ms) > engine->config.keep_days * DAY_MS;
}

/* The only trace with files stays, however large: someone has just asked for it. */
static bool needs_its_room(const struct engine *engine, const struct trace *trace, int64_t stored_bytes)
{
    const int64_t needed = stored_bytes + incoming_bytes(engine);

    return engine->config.keep_bytes > 0 && needed > engine->config.keep_bytes &&
           needed > files_total_bytes(trace->files);
}

static enum verdict find_next(const struct engine *engine, struct trace **out)
{
    const size_t *live = engine->live_counts;
    struct store_totals totals;
    struct error ignored;

    if (store_totals(engine->store, &totals, &ignored) < 0)
        return KEEP;

    const int64_t ended =
        totals.traces - (int64_t)(live[TRACE_QUEUED] + live[TRACE_RUNNING] + live[TRACE_COLLECTING]);

    if (engine->config.keep_traces > 0 && ended > engine->config.keep_traces)
        return store_oldest_ended(engine->store, false, out, &ignored) > 0 ? PRUNE_RECORD : KEEP;
    if (store_oldest_ended(engine->store, true, out, &ignored) <= 0)
        return KEEP;
    return is_too_old(engine, *out) || needs_its_room(engine, *out, totals.stored_bytes) ? PRUNE_FILES : KEEP;
}

/* Files go first, so that no crash leaves any that no record names. */
void retention_apply(struct engine *engine)
{
    const struct engine_config *config = &engine->config;
    struct error ignored;

    if (engine->pruning || engine->winding_down ||
        !(config->keep_days > 0 || config->keep_bytes || config->keep_traces))
        return;
    for (int i = 0; i < RECORDS_AT_ONCE; i++) {
        AUTO_TRACE struct trace *trace = NULL;
        const enum verdict verdict = find_next(engine, &trace);

        if (verdict == KEEP)
            return;
        if (trace->owns_files && !trace->pruned_ms && json_array_size(trace->files) > 0) {
            start_removal(engine, trace->location, trace->files, trace, verdict);
            trace = NULL;
            return;
        }
        if (store_trace_delete(engine->store, trace->id, &ignored) < 0)
            return;
    }
    start_removal(engine, NULL, NULL, NULL, PRUNE_RECORD);
}
