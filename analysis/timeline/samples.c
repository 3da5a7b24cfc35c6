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

/* How long a task took. One without a line also has the sum of its twins, which are the same task with a
 * line, and the longest of them. */
struct tally {
    int64_t ps, twins_ps;
    uint32_t longest_twin;
    const struct task *bare; /* of a task with a line: its twin without one, or NULL */
};

/* A wait has the name of its function only where a sample saw it. */
static const struct task *bare_twin(const struct main_thread *main, const struct task_key *task)
{
    struct task_key key = {task->name, NULL, task->kind};
    const struct task *twin;

    TABLE_FIND(main->by_key, &key, twin);
    if (!twin && task->kind == TASK_WAIT) {
        key.name = NULL;
        TABLE_FIND(main->by_key, &key, twin);
    }
    return twin;
}

/* Samples miss the edges of an event, and short events altogether, which would leave one task in two rows:
 * with its line and without. If they saw most of it, the rest goes to the line that they saw most. If not,
 * they may belong to the code beside it, so it gets no line. */
static void join_twins(struct main_thread *main, struct interval sampled)
{
    AUTO_FREE struct tally *tallies = memory_new(main->task_count, sizeof *tallies);
    struct spans *doings = &main->doings;

    for (size_t i = 0; i < doings->count; i++)
        tallies[doings->all[i].what].ps += interval_length(interval_overlap(doings->all[i].time, sampled));
    for (uint32_t i = 0; i < main->task_count; i++) {
        tallies[i].bare = main->tasks[i]->key.source ? bare_twin(main, &main->tasks[i]->key) : NULL;
        if (!tallies[i].bare)
            continue;

        struct tally *bare = &tallies[tallies[i].bare->number];

        if (bare->twins_ps == 0 || tallies[i].ps > tallies[bare->longest_twin].ps)
            bare->longest_twin = i;
        bare->twins_ps += tallies[i].ps;
    }
    for (size_t i = 0; i < doings->count; i++) {
        struct span *doing = &doings->all[i];
        const uint32_t number = tallies[doing->what].bare ? tallies[doing->what].bare->number : doing->what;
        const struct tally *bare = &tallies[number];

        if (bare->twins_ps < bare->ps)
            doing->what = number;
        else if (doing->what == number)
            doing->what = bare->longest_twin;
    }
}

void samples_apply(struct process *process)
{
    struct main_thread both = {.has_frames = true};
    struct spans *samples = &process->sampled.doings;
    size_t traced_at = 0, sampled_at = 0;

    if (samples->count == 0 || process->main.has_frames)
        return;
    spans_sort(samples);
    for (int64_t now = INT64_MIN, next; now < INT64_MAX; now = next) {
        next = INT64_MAX;

        const struct span *traced = span_at(&process->main.doings, &traced_at, now, &next);
        const struct span *sampled = span_at(samples, &sampled_at, now, &next);
        const int task = combine(&both, key_of(&process->main, traced), key_of(&process->sampled, sampled));

        if (task != NO_TASK)
            APPEND(both.doings.all, both.doings.count) = (struct span){{now, next}, (uint32_t)task};
    }
    /* Only the time in which samples were taken counts, since the last wait may have no end. */
    join_twins(&both,
               (struct interval){samples->all[0].time.start, samples->all[samples->count - 1].time.end});
    main_thread_clear(&process->main);
    process->main = both;
}
