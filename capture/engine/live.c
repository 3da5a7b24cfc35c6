/* Keeps live traces and their rows in step. A change of state writes a trace whole, which happens only a
 * few times. In between, each commit writes just the hosts and files that have changed. */
#include <stdlib.h>

#include "capture/engine/state.h"
#include "core/base/log.h"

static void list_as_changed(struct live_trace *live)
{
    if (!live->changes.listed)
        TAILQ_INSERT_TAIL(&live->engine->changed, live, in_changes);
    live->changes.listed = true;
}

static void forget_changes(struct live_trace *live)
{
    if (live->changes.listed)
        TAILQ_REMOVE(&live->engine->changed, live, in_changes);
    buffer_clear(&live->changes.hosts);
    buffer_clear(&live->changes.files);
    live->changes = (struct unwritten){0};
}

void live_touch(struct live_trace *live)
{
    live->changes.whole = true;
    list_as_changed(live);
}

static void touch_part(struct live_trace *live, struct buffer *parts, const void *part)
{
    if (!live->changes.whole)
        buffer_add(parts, &part, sizeof part);
    list_as_changed(live);
}

void live_touch_host(struct live_trace *live, const struct host *host)
{
    touch_part(live, &live->changes.hosts, host);
}

void live_touch_file(struct live_trace *live, const struct file *file)
{
    touch_part(live, &live->changes.files, file);
}

struct live_trace *live_adopt(struct engine *engine, struct schedule *schedule, struct trace *trace,
                              enum row row)
{
    struct live_trace *live = NEW(struct live_trace);

    *live = (struct live_trace){trace, engine, schedule, schedule ? schedule->driver : NULL, .row = row};
    HASH_ADD_KEYPTR(hh, engine->live, trace->id, strlen(trace->id), live);
    engine->statistics.live[trace->state]++;
    engine->unfinished_rows++;
    if (schedule)
        schedule->trace_count++;
    live_count_bytes(live, trace_own_bytes(trace), 0);
    list_as_changed(live);
    return live;
}

struct live_trace *live_find(const struct engine *engine, const char *id)
{
    struct live_trace *live;

    HASH_FIND_STR(engine->live, id, live);
    return live;
}

struct trace *live_record(struct live_trace *live)
{
    return live->trace;
}

enum order live_order(const struct live_trace *live)
{
    return live->order;
}

int64_t live_duration_ms(const struct live_trace *live)
{
    const int64_t asked_ms = json_get_integer(live->trace->options, "duration_ms");

    return asked_ms ? asked_ms : live->engine->config.max_duration_ms;
}

bool live_has_ended(const struct live_trace *live)
{
    return trace_state_ended(live->trace->state);
}

void live_count_bytes(struct live_trace *live, int64_t arrived, int64_t incoming)
{
    live->arrived_bytes += arrived;
    live->engine->arrived_bytes += arrived;
    live->incoming_bytes += incoming;
    live->engine->incoming_bytes += incoming;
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
    loop_clear_timer(engine->loop, &live->deadline);
    loop_clear_timer(engine->loop, &live->next_look);
    engine->statistics.live[live->trace->state]--;
    file_list_clear(&live->earlier.names);
    json_decref(live->digest);
    trace_free(live->trace);
    free(live);
}

static void save(struct live_trace *live)
{
    struct store *store = live->engine->store;
    const struct unwritten *changes = &live->changes;
    const struct progress progress = {(void *)changes->hosts.data, (void *)changes->files.data,
                                      changes->hosts.size / sizeof(void *),
                                      changes->files.size / sizeof(void *)};
    struct error ignored; /* the commit reports it */

    if (live->row == ROW_FINAL)
        return;
    if (live->row == ROW_MISSING) {
        store_trace_insert(store, live->trace, NULL, &ignored);
        live->row = ROW_UNCOMMITTED;
    } else if (changes->whole) {
        store_trace_update(store, live->trace, &ignored);
    } else if (progress.host_count + progress.file_count > 0) {
        store_trace_progress(store, live->trace->id, &progress, &ignored);
    }
    if (live->digest)
        store_digest_put(store, live->trace->id, live->digest, &ignored);
}

void live_save_all(struct engine *engine)
{
    struct live_trace *live;

    TAILQ_FOREACH(live, &engine->changed, in_changes) {
        save(live);
    }
}

static void announce_ending(struct live_trace *live)
{
    const struct trace *trace = live->trace;

    finish_row(live);
    statistics_count_ending(&live->engine->statistics, trace,
                            live->stopped_ms ? clock_now_ms() - live->stopped_ms : -1);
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

void live_settle_all(struct engine *engine, bool committed)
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
