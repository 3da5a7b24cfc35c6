/* The live traces, and what the next commit has to write of each. */
#include "capture/engine/state.h"
#include "core/base/table.h"

static void list_as_changed(struct live_trace *live)
{
    if (!live->changes.listed)
        TAILQ_INSERT_TAIL(&live->engine->changed, live, in_changes);
    live->changes.listed = true;
}

void live_touch(struct live_trace *live)
{
    live->changes.whole = true;
    list_as_changed(live);
}

void live_touch_host(struct live_trace *live, const struct host *host)
{
    if (!live->changes.whole)
        APPEND(live->changes.parts.hosts, live->changes.parts.host_count) = host;
    list_as_changed(live);
}

void live_touch_file(struct live_trace *live, const struct file *file)
{
    if (!live->changes.whole)
        APPEND(live->changes.parts.files, live->changes.parts.file_count) = file;
    list_as_changed(live);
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

void live_count_bytes(struct live_trace *live, int64_t arrived, int64_t incoming)
{
    live->arrived_bytes += arrived;
    live->engine->arrived_bytes += arrived;
    live->incoming_bytes += incoming;
    live->engine->incoming_bytes += incoming;
}
