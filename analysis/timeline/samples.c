#include "analysis/timeline/samples.h"

#include "analysis/timeline/tasks.h"

static enum task_kind kind_named(const char *kind)
{
    if (text_equal(kind, "device"))
        return TASK_WAIT;
    if (text_equal(kind, "compile"))
        return TASK_COMPILE;
    return text_equal(kind, "dispatch") ? TASK_DISPATCH : TASK_CODE;
}

/* A sample names the caller of a jitted function, and not that function. */
void samples_add(struct scan *scan)
{
    struct process *process = scan->process;
    char kind_name[NAME_SIZE], text[NAME_SIZE];
    const enum task_kind kind = kind_named(xspace_text(scan->space, ROLE_SAMPLE_KIND, kind_name));
    const char *source = texts_keep(&process->texts, xspace_text(scan->space, ROLE_SOURCE, text));
    const char *name =
        text_equal(kind_name, "gc") ? "garbage collection" : xspace_text(scan->space, ROLE_FUNCTION, text);
    const int task = task_number(
        &process->sampled, kind,
        kind == TASK_CODE || kind == TASK_WAIT ? texts_keep(&process->texts, name) : NULL, source);

    process->sample_count++;
    if (task != NO_TASK)
        spans_add(&process->sampled.doings, (struct span){scan->time, (uint32_t)task}, SPANS_MAX);
}

static const struct task_key *key_of(const struct main_thread *thread, const struct span *span)
{
    return span ? &thread->tasks[span->what]->key : NULL;
}

/* Events know what the thread did, and a sample that agrees with them knows where. Where there is no event,
 * the thread was not in a call of a jitted function, whatever a sample from a little later says. */
static int combine(struct main_thread *out, const struct task_key *traced, const struct task_key *sampled)
{
    if (!traced)
        return sampled && sampled->kind != TASK_DISPATCH
                   ? task_number(out, sampled->kind, sampled->name, sampled->source)
                   : NO_TASK;
    if (!sampled || sampled->kind != traced->kind || traced->source)
        return task_number(out, traced->kind, traced->name, traced->source);
    return task_number(out, traced->kind, traced->kind == TASK_WAIT ? sampled->name : traced->name,
                       sampled->source);
}

/* The span that holds a time, or NULL. It moves the place on, and brings the next change of that forward. */
static const struct span *span_at(const struct spans *spans, size_t *place, int64_t time, int64_t *next)
{
    while (*place < spans->count && spans->all[*place].time.end <= time)
        ++*place;
    if (*place == spans->count)
        return NULL;

    const struct span *span = &spans->all[*place];

    *next = MIN(*next, span->time.start <= time ? span->time.end : span->time.start);
    return span->time.start <= time ? span : NULL;
}

void samples_apply(struct process *process)
{
    struct main_thread both = {.has_frames = true};
    size_t traced_at = 0, sampled_at = 0;

    if (process->sampled.doings.count == 0 || process->main.has_frames)
        return;
    spans_sort(&process->sampled.doings);
    for (int64_t now = INT64_MIN, next; now < INT64_MAX; now = next) {
        next = INT64_MAX;

        const struct span *traced = span_at(&process->main.doings, &traced_at, now, &next);
        const struct span *sampled = span_at(&process->sampled.doings, &sampled_at, now, &next);
        const int task = combine(&both, key_of(&process->main, traced), key_of(&process->sampled, sampled));

        if (task != NO_TASK)
            APPEND(both.doings.all, both.doings.count) = (struct span){{now, next}, (uint32_t)task};
    }
    main_thread_clear(&process->main);
    process->main = both;
}
