/* Keeps live traces and their rows in step. A change of state writes a trace whole, which happens only a
 * few times. In between, each commit writes just the hosts and files that have changed. */
#include <stdlib.h>

#include "capture/engine/state.h"
#include "core/base/log.h"

#define RETRY_MS SECOND_MS

static void forget_changes(struct live_trace *live)
{
    if (live->changes.listed)
        TAILQ_REMOVE(&live->engine->changed, live, in_changes);
    free((void *)live->changes.parts.hosts);
    free((void *)live->changes.parts.files);
    live->changes = (struct unwritten){0};
}

/* From here on the database's totals speak for the trace. */
static void finish_row(struct live_trace *live)
{
    live->row = ROW_FINAL;
    live->engine->unfinished_rows--;
    live_count_bytes(live, -live->arrived_bytes, -live->incoming_bytes);
}

void live_free(struct live_trace *live)
{
    struct engine *engine = live->engine;

    if (live->schedule) {
        schedule_release(live->schedule, live);
        live->schedule->trace_count--;
    }
    if (live->row != ROW_FINAL)
        finish_row(live);
    forget_changes(live);
    HASH_DEL(engine->live, live);
    engine_clear_timer(engine, &live->deadline);
    engine_clear_timer(engine, &live->next_look);
    engine->statistics.live[live->trace->state]--;
    file_list_clear(&live->earlier.names);
    json_decref(live->digest);
    trace_free(live->trace);
    free(live);
}

static void save(struct live_trace *live)
{
    struct store *store = live->engine->store;
    const struct progress *parts = &live->changes.parts;

    if (live->row == ROW_FINAL)
        return;
    if (live->row == ROW_MISSING) {
        store_trace_insert(store, live->trace, NULL, NULL);
        live->row = ROW_UNCOMMITTED;
    } else if (live->changes.whole) {
        store_trace_update(store, live->trace, NULL);
    } else if (parts->host_count + parts->file_count > 0) {
        store_trace_progress(store, live->trace->id, parts, NULL);
    }
    if (live->digest)
        store_digest_put(store, live->trace->id, live->digest, NULL);
}

static void announce_ending(struct live_trace *live)
{
    const struct trace *trace = live->trace;
    struct statistics *statistics = &live->engine->statistics;

    finish_row(live);
    statistics->endings++;
    statistics->ended[trace->state][trace->source]++;
    statistics->bytes += (uint64_t)trace->files.bytes;
    if (trace->state == TRACE_SUCCEEDED && live->stopped_ms)
        histogram_observe(&statistics->time_to_collect, clock_now_ms() - live->stopped_ms);
    engine_announce(live->engine, trace->id);
    log_write(trace->error.code ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "trace %s on %s %s: %s", trace->id,
              trace->target, trace_state_name(trace->state),
              trace->error.code ? trace->error.message : trace->location);
}

/* Does what had to wait for the disk. */
static void settle(struct live_trace *live)
{
    forget_changes(live);
    if (live->row == ROW_UNCOMMITTED)
        live->row = ROW_ON_DISK;
    if (live->row == ROW_ON_DISK && live_has_ended(live))
        announce_ending(live);
    live_check(live);
    if (live->phase == PHASE_OVER)
        live_free(live);
    else if (live->phase == PHASE_WAITING && live->trace->state != TRACE_QUEUED)
        lifecycle_prepare(live);
}

/* Whoever asked for a new trace is told that it failed. The job's own has happened all the same. */
static void undo(struct live_trace *live)
{
    if (live->row != ROW_UNCOMMITTED)
        live->changes.whole = true;
    else if (live->trace->source == SOURCE_JOB)
        live->row = ROW_MISSING;
    else
        live_free(live);
}

static void settle_all(struct engine *engine, bool committed)
{
    const uint64_t endings = engine->statistics.endings;
    struct live_trace *last = TAILQ_LAST(&engine->changed, live_list);

    /* Settling one trace can list it again, with changes that this commit did not have. */
    for (struct live_trace *live = TAILQ_FIRST(&engine->changed), *next; live; live = next) {
        next = live == last ? NULL : TAILQ_NEXT(live, in_changes);
        (committed ? settle : undo)(live);
    }
    if (engine->statistics.endings != endings)
        retention_apply(engine);
}

/* Any write will do to learn whether the database works again. */
static void try_writing(void *context)
{
    struct engine *engine = context;

    store_mark_put(engine->store, "probe", clock_wall_ms(), 0, NULL);
}

static void note_commit(struct engine *engine, const struct error *failure)
{
    if (failure->code && !engine->commit_failure.code)
        log_failure(LOG_LEVEL_ERROR, "no new trace is accepted or started", failure);
    if (!failure->code && engine->commit_failure.code)
        log_info("the database can be written again");
    engine->commit_failure = *failure;
    engine->ready = !failure->code && !engine->winding_down;
    if (failure->code)
        engine_set_timer(engine, &engine->retry, RETRY_MS, try_writing, engine);
    else
        engine->version++;
}

static bool has_changes(const struct engine *engine)
{
    return !TAILQ_EMPTY(&engine->changed) || store_has_writes(engine->store);
}

/* After a failed commit, new traces are forgotten, since nobody was told of them. Changes to the
 * others stay in memory and are written with each later attempt. */
void commit_changes(struct engine *engine)
{
    struct error failure = {0};
    struct live_trace *live;

    TAILQ_FOREACH(live, &engine->changed, in_changes) {
        save(live);
    }
    if (has_changes(engine)) {
        mirror_sign(engine->config.mirror, engine->store);

        const bool committed = store_commit(engine->store, &failure) == 0;

        note_commit(engine, &failure);
        if (committed) {
            mirror_note_commit(engine->config.mirror, engine->store, engine->mirror_soon);
            engine->mirror_soon = false;
        }
        settle_all(engine, committed);
    }
    calls_run(calls_take_all(&engine->after_commit));
}

int engine_commit(struct engine *engine, struct error *error)
{
    commit_changes(engine);
    *error = engine->commit_failure;
    return error->code ? -1 : 0;
}

bool commit_is_due(const struct engine *engine)
{
    return engine->after_commit.count > 0 || (!engine->commit_failure.code && has_changes(engine));
}
