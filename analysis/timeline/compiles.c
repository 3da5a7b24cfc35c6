/* A process's compilations. An event is recorded only if it begins and ends within the trace, so one that an
 * end of the trace cuts has none. It leaves only signs: the compiler's inner events, and the recorder's
 * samples. */
#include "analysis/timeline/scan.h"

#define MAX_COMPILES (1 << 14)

/* A shorter stretch may be JAX tracing a function that it has compiled before. */
#define LEAST_CUT_PS (50 * PS_PER_MS)

void compiles_add(struct process *process, struct interval time, uint32_t label)
{
    process->compile_count++;
    process->compile_ps += (double)interval_length(time);
    spans_add(&process->compiles, (struct span){time, label}, MAX_COMPILES);
}

/* A sign's `what` is the label of the function that it names, and its `number` whether it is of lowering. */
void compiles_add_sign(struct scan *scan)
{
    const struct name *name = scan->space->event.name;
    const char *mark = name->role == ROLE_COMPILER ? strstr(name->text, COMPILER_PASS_MARK) : NULL;
    char function[NAME_SIZE];

    TEXT_PRINT(function, "%s", mark ? mark + strlen(COMPILER_PASS_MARK) : "");
    function[strcspn(function, ")")] = '\0';
    spans_add_long(&scan->process->compiler_signs,
                   (struct span){scan->time, mark ? process_label(scan->process, function) : 0,
                                 name->role == ROLE_LOWER});
}

/* Cut compilations */

static const struct task_key *sample_at(const struct process *process, size_t index)
{
    return &process->sampled.tasks[process->sampled.doings.all[index].what]->key;
}

/* Until when the trace shows, from its start on, nothing but the compiler's work. */
static int64_t end_of_first(const struct process *process)
{
    const struct spans *samples = &process->sampled.doings, *signs = &process->compiler_signs;
    const int64_t first_op = process->core_count > 0 ? process->busy.start : INT64_MAX;
    const int64_t first_call =
        process->dispatches.count > 0 ? process->dispatches.all[0].time.start : INT64_MAX;
    int64_t end = INT64_MIN, limit = MAX(first_op, first_call);

    for (size_t i = 0; i < process->main.doings.count; i++) {
        const struct span *doing = &process->main.doings.all[i];

        if (task_is_compiling(process->main.tasks[doing->what]->key.kind))
            limit = MIN(limit, doing->time.start);
    }
    if (process->compiles.count > 0)
        limit = MIN(limit, process->compiles.all[0].time.start);
    for (size_t i = 0; i < samples->count && sample_at(process, i)->kind == TASK_TRACE; i++)
        end = samples->all[i].time.end;
    for (size_t i = 0; samples->count == 0 && i < signs->count && signs->all[i].time.start < limit; i++)
        end = MAX(end, signs->all[i].time.end);

    /* If no program runs before JAX compiles again, the trace began while it was tracing. */
    return end <= limit || first_op < limit ? MIN(end, limit) : INT64_MIN;
}

/* From when JAX works on a program that is not ready by the trace's end. Calls that launch nothing are made
 * by the function that it traces. */
static int64_t start_of_last(const struct process *process, int64_t not_before)
{
    const struct spans *samples = &process->sampled.doings, *signs = &process->compiler_signs;
    const struct spans *calls = &process->dispatches;
    const size_t sign = spans_from(signs, MAX(not_before, process->last_run));
    const size_t call = process->core_count > 0 ? spans_from(calls, process->busy.end) : calls->count;
    int64_t start = INT64_MAX;

    for (size_t i = samples->count; i-- > 0 && sample_at(process, i)->kind == TASK_TRACE;)
        start = samples->all[i].time.start;
    if (samples->count == 0 && sign < signs->count)
        start =
            MIN(signs->all[sign].time.start, call < calls->count ? calls->all[call].time.start : INT64_MAX);
    return MAX(start, not_before);
}

static int64_t end_of_lowering(const struct process *process, struct interval time)
{
    const struct spans *signs = &process->compiler_signs;
    int64_t end = time.start;

    for (size_t i = spans_from(signs, time.start); i < signs->count; i++)
        end = signs->all[i].number && signs->all[i].time.end < time.end ? signs->all[i].time.end : end;
    return end;
}

/* Names */

static uint32_t label_of_program(struct process *process, const struct program *program)
{
    const char *prefix_end = program->name ? strchr(program->name, '_') : NULL;

    for (uint32_t label = 1; prefix_end && label < process->label_count; label++)
        if (program_is_of(program->name, process->labels[label]))
            return label;
    return prefix_end ? process_label(process, prefix_end + 1) : 0;
}

/* The function that the samples' line has compiled before. */
static uint32_t label_by_line(struct process *process, struct interval time)
{
    const size_t sample = spans_from(&process->sampled.doings, time.start + interval_length(time) / 2);
    const char *line = sample > 0 ? sample_at(process, sample - 1)->source : NULL;
    struct programs *programs = &process->programs;

    for (size_t i = 0; line && i < programs->count; i++)
        if (text_equal(programs_hlo(programs, programs->all[i])->call_site, line))
            return label_of_program(process, programs->all[i]);
    return 0;
}

static uint32_t label_by_signs(const struct process *process, struct interval time)
{
    const struct spans *signs = &process->compiler_signs;

    for (size_t i = spans_from(signs, time.start); i < signs->count && signs->all[i].time.start < time.end;
         i++)
        if (signs->all[i].what > 0)
            return signs->all[i].what;
    return 0;
}

/* A call goes on to run what it has compiled. */
static uint32_t label_by_next_run(struct process *process, struct interval time)
{
    const struct spans *runs = process->core_count > 0 ? &process->devices[0]->runs.list : NULL;

    if (!runs || runs->count == 0 || runs->all[0].time.end < time.end)
        return 0;
    return label_of_program(process, process->programs.all[runs->all[0].what]);
}

static void add_cut(struct process *process, struct interval time)
{
    const struct interval compiling = {end_of_lowering(process, time), time.end};
    uint32_t label = label_by_signs(process, time);

    label = label ? label : label_by_next_run(process, time);
    label = label ? label : label_by_line(process, time);
    compiles_add(process, compiling, label);
    tasks_cover(&process->main, time, TASK_TRACE, process->labels[label]);
    tasks_cover(&process->main, compiling, TASK_COMPILE, process->labels[label]);
}

static bool is_long(struct interval time)
{
    return time.start < time.end && (double)interval_length(time) >= LEAST_CUT_PS;
}

void compiles_complete(struct process *process)
{
    const struct interval recording = process->recording;
    struct spans *compiles = &process->compiles;
    int64_t last_end = recording.start;

    spans_sort(&process->compiler_signs);
    spans_sort(compiles);
    for (size_t i = 0; i < compiles->count; i++) {
        struct span *compile = &compiles->all[i];

        compile->what = compile->what ? compile->what : label_by_signs(process, compile->time);
        last_end = MAX(last_end, compile->time.end);
    }

    const struct interval first = {recording.start, MIN(end_of_first(process), recording.end)};
    const struct interval last = {start_of_last(process, MAX(last_end, first.end)), recording.end};

    /* With nothing between them, they are one. */
    if (is_long(first) && is_long(last) && last.start == first.end) {
        add_cut(process, recording);
    } else {
        if (is_long(first))
            add_cut(process, first);
        if (is_long(last))
            add_cut(process, last);
    }
    process->compiles_at_end = is_long(last) || (is_long(first) && process->core_count == 0);
    spans_clear(&process->compiler_signs);
}
