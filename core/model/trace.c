#include "core/model/trace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "core/base/clock.h"

#define ID_DIGITS "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

/* An omitted cell refuses the event, so ended states need no row. */
static const enum trace_state next_state[TRACE_STATE_COUNT][TRACE_EVENT_COUNT] = {
    [TRACE_QUEUED] = {[ON_START] = TRACE_RUNNING,
                      [ON_STOP] = TRACE_CANCELLED,
                      [ON_CANCEL] = TRACE_CANCELLED,
                      [ON_ERROR] = TRACE_FAILED},
    [TRACE_RUNNING] =
        {[ON_STOP] = TRACE_COLLECTING, [ON_CANCEL] = TRACE_CANCELLED, [ON_ERROR] = TRACE_FAILED},
    [TRACE_COLLECTING] =
        {[ON_SUCCESS] = TRACE_SUCCEEDED, [ON_CANCEL] = TRACE_CANCELLED, [ON_ERROR] = TRACE_FAILED},
};

static const char *const state_names[TRACE_STATE_COUNT] = {"",          "queued", "running",  "collecting",
                                                           "succeeded", "failed", "cancelled"};
static const char *const source_names[SOURCE_COUNT] = {"", "api", "job", "alert", "rule"};

/* 48 bits of time, then 80 random ones. */
static void make_id(char id[TRACE_ID_SIZE], int64_t wall_ms)
{
    unsigned char noise[16] = {0};

    (void)!getrandom(noise, sizeof noise, 0);
    for (int i = 0; i < 10; i++)
        id[i] = ID_DIGITS[wall_ms >> (45 - 5 * i) & 31];
    for (int i = 0; i < 16; i++)
        id[10 + i] = ID_DIGITS[noise[i] & 31];
}

bool trace_is_id(const char *text)
{
    return strspn(text, ID_DIGITS) == TRACE_ID_SIZE - 1 && text[TRACE_ID_SIZE - 1] == '\0';
}

struct trace *trace_new(enum trace_source source, const char *target)
{
    struct trace *trace = NEW(struct trace);

    trace->state = TRACE_QUEUED;
    trace->source = source;
    trace->created_ms = clock_wall_ms();
    make_id(trace->id, trace->created_ms);
    TEXT_PRINT(trace->target, "%s", target);
    trace->files = json_array();
    trace->hosts = json_array();
    trace->warnings = json_array();
    trace->notes = json_object();
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;

    json_t *const values[] = {trace->labels, trace->request, trace->options,  trace->profile_request,
                              trace->files,  trace->hosts,   trace->warnings, trace->notes};

    for (size_t i = 0; i < COUNT(values); i++)
        json_decref(values[i]);
    free(trace->location);
    free(trace);
}

void trace_release(struct trace **trace)
{
    trace_free(*trace);
}

static void end_hosts(struct trace *trace)
{
    size_t index;
    json_t *host;

    json_array_foreach(trace->hosts, index, host) {
        trace_set_host(trace, json_get_text(host, "name"), trace->state, &trace->error);
    }
}

bool trace_move(struct trace *trace, enum trace_event event)
{
    const enum trace_state from = trace->state, to = next_state[from][event];
    /* A trace's times stay in order even if the wall clock is set back. */
    const int64_t now_ms =
        MAX(clock_wall_ms(), MAX(trace->created_ms, MAX(trace->started_ms, trace->stopped_ms)));

    if (to == TRACE_NO_STATE)
        return false;
    trace->state = to;
    if (to == TRACE_RUNNING)
        trace->started_ms = now_ms;
    if (from == TRACE_RUNNING)
        trace->stopped_ms = now_ms;
    if (trace_state_ended(to)) {
        trace->finished_ms = now_ms;
        end_hosts(trace);
    }
    return true;
}

bool trace_state_ended(enum trace_state state)
{
    return state >= TRACE_SUCCEEDED;
}

static int index_of(const char *const *names, int count, const char *name)
{
    for (int i = 1; i < count; i++)
        if (text_equal(names[i], name))
            return i;
    return 0;
}

const char *trace_state_name(enum trace_state state)
{
    return state_names[state];
}

enum trace_state trace_state_named(const char *name)
{
    return index_of(state_names, TRACE_STATE_COUNT, name);
}

const char *trace_source_name(enum trace_source source)
{
    return source_names[source];
}

enum trace_source trace_source_named(const char *name)
{
    return index_of(source_names, SOURCE_COUNT, name);
}

/* The entry of this name, added if there is none. */
static json_t *entry_named(json_t *list, const char *name)
{
    json_t *entry = json_find(list, "name", name);

    if (!entry) {
        entry = json_pack("{so}", "name", json_text(name));
        json_array_append_new(list, entry);
    }
    return entry;
}

void trace_set_host(struct trace *trace, const char *name, enum trace_state state, const struct error *error)
{
    json_t *host = entry_named(trace->hosts, name);

    if (trace_state_ended(trace_state_named(json_get_text(host, "state"))))
        return;
    json_object_set_new(host, "state", json_string(trace_state_name(state)));
    json_object_set_new(host, "error", error ? error_to_json(error) : json_null());
}

size_t trace_count_hosts(const struct trace *trace, enum trace_state state)
{
    size_t index, count = 0;
    json_t *host;

    json_array_foreach(trace->hosts, index, host) {
        count += text_equal(json_get_text(host, "state"), trace_state_name(state));
    }
    return count;
}

void files_record(json_t *files, const char *name, int64_t bytes)
{
    json_object_set_new(entry_named(files, name), "bytes", json_integer(bytes));
}

int64_t files_total_bytes(const json_t *files)
{
    int64_t total = 0;
    size_t index;
    json_t *file;

    json_array_foreach(files, index, file) {
        total += json_get_integer(file, "bytes");
    }
    return total;
}
