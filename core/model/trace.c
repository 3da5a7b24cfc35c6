#include "core/model/trace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "core/base/clock.h"
#include "core/model/location.h"

#define ID_DIGITS "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

static const char *const source_names[SOURCE_COUNT] = {"", "api", "job", "alert", "rule", "import"};

/* 48 bits of time, then 80 random ones. */
void trace_make_id(char id[TRACE_ID_SIZE], int64_t wall_ms)
{
    unsigned char noise[16] = {0};

    (void)!getrandom(noise, sizeof noise, 0);
    for (int i = 0; i < 10; i++)
        id[i] = ID_DIGITS[wall_ms >> (45 - 5 * i) & 31];
    for (int i = 0; i < 16; i++)
        id[10 + i] = ID_DIGITS[noise[i] & 31];
    id[TRACE_ID_SIZE - 1] = '\0';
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
    trace_make_id(trace->id, trace->created_ms);
    TEXT_PRINT(trace->target, "%s", target);
    trace->warnings = json_array();
    return trace;
}

struct trace *trace_copy(const struct trace *trace)
{
    struct trace *copy = NEW(struct trace);

    *copy = *trace;
    copy->labels = json_deep_copy(trace->labels);
    copy->request = json_deep_copy(trace->request);
    copy->options = json_deep_copy(trace->options);
    copy->profile_request = json_deep_copy(trace->profile_request);
    copy->warnings = json_deep_copy(trace->warnings);
    copy->location = text_copy(trace->location);
    copy->copy_folder = text_copy(trace->copy_folder);
    copy->run = text_copy(trace->run);
    copy->files = (struct file_list){0};
    copy->hosts = (struct hosts){0};
    FOREACH_FILE(file, &trace->files) {
        file_list_put_copy(&copy->files, file);
    }
    hosts_copy(&copy->hosts, &trace->hosts);
    return copy;
}

void trace_take_outcome(struct trace *trace, struct trace *copy)
{
    text_replace(&trace->location, copy->location);
    trace->folder_unknown = copy->folder_unknown;
    trace->verified = copy->verified;
    file_list_move(&trace->files, &copy->files);
    hosts_clear(&trace->hosts);
    trace->hosts = copy->hosts;
    copy->hosts = (struct hosts){0};
    json_decref(trace->warnings);
    trace->warnings = TAKE(copy->warnings);
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;

    json_t *const values[] = {trace->labels, trace->request, trace->options, trace->profile_request,
                              trace->warnings};

    for (size_t i = 0; i < COUNT(values); i++)
        json_decref(values[i]);
    file_list_clear(&trace->files);
    hosts_clear(&trace->hosts);
    free(trace->location);
    free(trace->copy_folder);
    free(trace->run);
    free(trace);
}

void trace_release(struct trace **trace)
{
    trace_free(*trace);
}

static void end_hosts(struct trace *trace)
{
    FOREACH_HOST(host, &trace->hosts) {
        if (!trace_state_ended(host->state))
            hosts_set_state(&trace->hosts, host, trace->state, &trace->error);
    }
}

bool trace_move(struct trace *trace, enum trace_event event)
{
    const enum trace_state from = trace->state, to = trace_state_after(from, event);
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

const char *trace_source_name(enum trace_source source)
{
    return source_names[source];
}

enum trace_source trace_source_named(const char *name)
{
    return text_index(name, source_names, SOURCE_COUNT);
}

char *trace_folder_of(const struct trace *trace, const struct file *file)
{
    if (file->copied && trace->copy_folder)
        return text_copy(trace->copy_folder);
    return file->folder ? location_beside(trace->location, file->folder) : text_copy(trace->location);
}

bool trace_owns_file(const struct trace *trace, const struct file *file)
{
    return trace->owns_files || (trace->copy_folder && file->copied);
}

const char *trace_own_folder(const struct trace *trace)
{
    return trace->owns_files ? trace->location : trace->copy_folder;
}

int64_t trace_own_bytes(const struct trace *trace)
{
    int64_t bytes = 0;
    bool any = false;

    FOREACH_FILE(file, &trace->files) {
        any |= trace_owns_file(trace, file);
        bytes += trace_owns_file(trace, file) ? file->bytes : 0;
    }
    return any && !trace->pruned_ms ? MAX(bytes, 1) : 0;
}
