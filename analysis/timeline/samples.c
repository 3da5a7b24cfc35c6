/* The agent's recorder writes samples of the main thread's stack into the trace. They are coarser than
 * events, but they name the user's function and line without the Python tracer. */
#include "analysis/timeline/scan.h"

static enum task_kind kind_named(const char *kind)
{
    if (text_equal(kind, "device"))
        return TASK_WAIT;
    if (text_equal(kind, "compile"))
        return TASK_TRACE; /* unless an event says that the compiler was at work */
    return text_equal(kind, "dispatch") ? TASK_DISPATCH : TASK_CODE;
}

/* What the sampled line calls, from MODULE.FUNCTION. A bare name shows only that no frame was under the line,
 * as when it frees what a library has returned. That lets go of the GIL, so samples crowd there. */
static enum callee callee_named(char *inside, bool waits)
{
    const char *module = strsep(&inside, ".");
    const enum callee callee = inside ? callee_of(module, inside) : CALLEE_OTHER;

    if (callee == CALLEE_OTHER && waits)
        return CALLEE_THREADS;
    return inside ? callee : CALLEE_UNSEEN;
}

/* A job that traces itself is in the profiler's start in the first samples, and in its stop in the last. */
static void note_profilers_calls(struct scan *scan, const char *inside)
{
    const bool is_stopping = is_any(inside, WORDS("jax.stop_trace", "contextlib.__exit__"));

    scan->has_jobs_sample |= !is_any(inside, WORDS("jax.start_trace", "contextlib.__enter__"));
    if (!scan->has_jobs_sample)
        scan->process->between_calls.start = MAX(scan->process->between_calls.start, scan->time.end);
    if (!is_stopping || scan->stopping_since == 0)
        scan->stopping_since = is_stopping ? scan->time.start : 0;
}

/* A sample that waited for the GIL stands for the moment at which it was due. One that was due inside a
 * launch tells nothing, since a CPU runs small programs there. */
static void note_devices(struct scan *scan, enum task_kind kind)
{
    const double waited_ps = xevent_number(&scan->space->event, ROLE_GIL_WAIT) * 1e6;
    const int64_t due =
        scan->time.end - (int64_t)fmin(fmax(waited_ps, 0), (double)interval_length(scan->time));
    char devices[NAME_SIZE];

    if (*xspace_text(scan->space, ROLE_SAMPLED_DEVICES, devices) && (kind != TASK_DISPATCH || waited_ps > 0))
        spans_add(&scan->process->sampled_devices,
                  (struct span){{scan->time.start, due}, text_equal(devices, "busy")}, SPANS_MAX);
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

    note_profilers_calls(scan, xspace_text(scan->space, ROLE_CALLEE, text));
    process->sample_count += kind != TASK_TRACE;
    note_devices(scan, kind);
    if (task != NO_TASK)
        spans_add(
            &process->sampled.doings,
            (struct span){scan->time, (uint32_t)task, callee_named(text, text_equal(kind_name, "wait"))},
            SPANS_MAX);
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
    /* These calls launch nothing: they are made by a function that JAX traces, within a call that was cut. */
    if (sampled && sampled->kind == TASK_TRACE && traced->kind == TASK_DISPATCH)
        return task_number(out, TASK_TRACE, NULL, sampled->source);
    if (!sampled || sampled->kind != (traced->kind == TASK_COMPILE ? TASK_TRACE : traced->kind) ||
        traced->source)
        return task_number(out, traced->kind, traced->name, traced->source);
    return task_number(out, traced->kind, traced->kind == TASK_WAIT ? sampled->name : traced->name,
                       sampled->source);
}

/* The span that holds a time, or NULL. It moves *place past the spans that have ended, and lowers *next to
 * the time at which the answer next changes. */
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

/* The same task without a line, or NULL. A wait has the name of its function only where a sample saw it. */
static const struct task *without_line(const struct main_thread *main, const struct task_key *task)
{
    struct task_key key = {task->name, NULL, task->kind};
    const struct task *found;

    TABLE_FIND(main->by_key, &key, found);
    if (!found && task->kind == TASK_WAIT) {
        key.name = NULL;
        TABLE_FIND(main->by_key, &key, found);
    }
    return found;
}

/* Samples miss the end of an event, and most short events altogether, which would leave one task in two rows:
 * with its line and without. What they missed goes to the line at which they saw that task for longest. */
static void extend_lines(struct main_thread *main)
{
    AUTO_FREE struct {
        int64_t ps;
        const struct task *heir; /* of a task without a line */
    } *tallies = memory_new(main->task_count, sizeof *tallies);
    struct span *const spans = main->doings.all;

    for (size_t i = 0; i < main->doings.count; i++)
        tallies[spans[i].what].ps += interval_length(spans[i].time);
    for (size_t i = 0; i < main->task_count; i++) {
        const struct task *task = main->tasks[i];
        const struct task *bare = task->key.source ? without_line(main, &task->key) : NULL;
        const struct task *rival = bare ? tallies[bare->number].heir : NULL;

        if (bare && (!rival || tallies[i].ps > tallies[rival->number].ps))
            tallies[bare->number].heir = task;
    }
    for (size_t i = 0; i < main->doings.count; i++)
        if (tallies[spans[i].what].heir)
            spans[i].what = tallies[spans[i].what].heir->number;
}

void samples_apply(struct process *process)
{
    struct main_thread both = {.has_frames = true};
    struct spans *samples = &process->sampled.doings;
    size_t traced_at = 0, sampled_at = 0;

    if (samples->count == 0 || process->main.has_frames)
        return;
    for (int64_t now = INT64_MIN, next; now < INT64_MAX; now = next) {
        next = INT64_MAX;

        const struct span *traced = span_at(&process->main.doings, &traced_at, now, &next);
        const struct span *sampled = span_at(samples, &sampled_at, now, &next);
        /* A sample is taken at its end. If the event was over by then, the line is that of later code. */
        const bool is_late = traced && sampled && sampled->time.end > traced->time.end;
        const struct span *telling = is_late ? NULL : sampled;
        const int task = combine(&both, key_of(&process->main, traced), key_of(&process->sampled, telling));

        if (task != NO_TASK)
            APPEND(both.doings.all, both.doings.count) =
                (struct span){{now, next}, (uint32_t)task, telling ? telling->number : CALLEE_UNSEEN};
    }
    extend_lines(&both);
    main_thread_clear(&process->main);
    process->main = both;
}
