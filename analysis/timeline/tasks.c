/* Turns the main thread's nested events into one task at a time, in the user's terms. */
#include "analysis/timeline/python.h"
#include "analysis/timeline/scan.h"

enum {
    MAX_TASKS = 1 << 14,
    MAX_DEPTH = 256,
};

/* An event that has not ended yet, with what it and those around it say. */
struct open_event {
    int64_t end;
    int task;
    const char *function, *source; /* of the innermost frame or annotation of the user's */
    enum callee callee;
    bool in_library;
    bool is_closed; /* events inside it add nothing, unless they are of compiling */
};

struct finder {
    struct process *process;
    const struct names *names;
    struct known_event {
        bool is_known;
        struct python_frame frame; /* for the other kinds, only its function */
    } * known;                     /* by name */
    struct open_event open[MAX_DEPTH];
    size_t depth;
    int64_t now;
};

const char *dispatched_function(const struct name *name, char out[NAME_SIZE])
{
    const char *function = strchr(name->text, '(') + 1;

    text_print(out, NAME_SIZE, "%.*s", (int)strlen(function) - text_ends(function, ")"), function);
    return out;
}

int task_number(struct main_thread *main, enum task_kind kind, const char *name, const char *source)
{
    const struct task_key key = {name, source, kind};
    struct task *task;

    if (kind == TASK_CODE && !name)
        return NO_TASK;
    TABLE_FIND(main->by_key, &key, task);
    if (!task && main->task_count < MAX_TASKS) {
        task = NEW(struct task);
        *task = (struct task){key, (uint32_t)main->task_count};
        TABLE_ADD(main->by_key, task);
        APPEND(main->tasks, main->task_count) = task;
    }
    return task ? (int)task->number : NO_TASK;
}

static const struct python_frame *known_event(struct finder *finder, const struct span *event)
{
    const struct name *name = &finder->names->all[event->what];
    struct known_event *known = &finder->known[event->what];
    struct process *process = finder->process;
    char function[NAME_SIZE];

    if (known->is_known)
        return &known->frame;
    known->is_known = true;
    if (name->role == ROLE_FRAME)
        known->frame = python_frame_of(name->text, &process->programs.store, &process->texts);
    else if (name->role == ROLE_DISPATCH)
        known->frame.function = texts_keep(&process->texts, dispatched_function(name, function));
    else if (event->number == EVENT_ANNOTATION)
        known->frame.function = texts_keep(&process->texts, name->text);
    return &known->frame;
}

static void close_with(struct main_thread *main, struct open_event *event, enum task_kind kind,
                       const char *name)
{
    event->task = task_number(main, kind, name, event->source);
    event->is_closed = true;
}

static void enter_frame(struct main_thread *main, struct open_event *event, const struct python_frame *frame)
{
    main->has_frames = true;
    if (frame->kind == FRAME_USERS || (frame->kind == FRAME_UNKNOWN && !event->in_library)) {
        *event = (struct open_event){event->end, NO_TASK, frame->function, frame->source};
        event->task = task_number(main, TASK_CODE, frame->function, frame->source);
    } else if (frame->kind == FRAME_WAIT) {
        close_with(main, event, TASK_WAIT, event->function);
    } else if (frame->kind == FRAME_COMPILE) {
        close_with(main, event, TASK_COMPILE, NULL);
    } else if (frame->kind == FRAME_PROFILER) {
        close_with(main, event, TASK_CODE, NULL);
    } else if (frame->kind != FRAME_WRAPPER) {
        /* A loop that was running before the trace began has no frame, so what it calls is all there is. */
        if (event->task == NO_TASK)
            event->task = task_number(main, TASK_CODE, frame->function, NULL);
        event->callee = event->callee ? event->callee : frame->callee;
        event->in_library |= frame->kind == FRAME_LIBRARY;
    }
}

/* The event starts as a copy of the one that holds it. */
static void enter(struct finder *finder, struct open_event *event, const struct span *span)
{
    struct main_thread *main = &finder->process->main;
    const struct python_frame *known = known_event(finder, span);

    if (span->number == EVENT_FRAME) {
        enter_frame(main, event, known);
    } else if (span->number == EVENT_ANNOTATION) {
        event->function = known->function;
        event->task = task_number(main, TASK_CODE, known->function, event->source);
    } else if (span->number == EVENT_WAIT || span->number == EVENT_UPLOAD) {
        close_with(main, event, span->number == EVENT_WAIT ? TASK_WAIT : TASK_UPLOAD, event->function);
    } else if (span->number == EVENT_DISPATCH) {
        close_with(main, event, TASK_DISPATCH, known->function);
    } else {
        close_with(main, event, span->number == EVENT_COMPILE ? TASK_COMPILE : TASK_TRACE, known->function);
    }
}

/* Gives the time up to then to the innermost open event. */
static void spend_until(struct finder *finder, int64_t time)
{
    struct spans *doings = &finder->process->main.doings;
    struct span *last = doings->count > 0 ? &doings->all[doings->count - 1] : NULL;
    const int task = finder->open[finder->depth].task;
    const enum callee callee = finder->open[finder->depth].callee;

    if (time <= finder->now)
        return;
    if (last && (int)last->what == task && last->number == callee && last->time.end == finder->now)
        last->time.end = time;
    else if (task != NO_TASK)
        APPEND(doings->all, doings->count) = (struct span){{finder->now, time}, (uint32_t)task, callee};
    finder->now = time;
}

/* Frames and annotations need not nest: an annotation begins within its __init__. So an event is inside
 * another if most of it is. */
static void leave_before(struct finder *finder, struct interval next)
{
    for (; finder->depth > 0; finder->depth--) {
        const int64_t end = finder->open[finder->depth].end;

        if (end > next.start && end - next.start >= next.end - end)
            return;
        spend_until(finder, MIN(end, next.start));
    }
}

void tasks_find(struct process *process, struct spans *events, const struct names *names)
{
    AUTO_FREE struct known_event *known = memory_new(names->count, sizeof *known);
    struct finder finder = {process, names, known, {{INT64_MAX, NO_TASK}}, .now = INT64_MIN};

    main_thread_clear(&process->main);
    spans_sort(events);
    for (const struct span *span = events->all; span < events->all + events->count; span++) {
        /* A wait that outlasts the trace is inside whatever was open when it began. */
        const bool is_endless = span->time.end == TASKS_ENDLESS;

        leave_before(&finder,
                     is_endless ? (struct interval){span->time.start, span->time.start} : span->time);
        spend_until(&finder, span->time.start);

        const struct open_event *outer = &finder.open[finder.depth];
        const bool is_compiling = span->number == EVENT_TRACE || span->number == EVENT_COMPILE;

        if ((outer->is_closed && !is_compiling) || finder.depth == MAX_DEPTH - 1 ||
            span->what >= names->count)
            continue;

        struct open_event *event = &finder.open[++finder.depth];

        *event = *outer;
        event->end = MIN(outer->end, span->time.end);
        enter(&finder, event, span);
    }
    leave_before(&finder, (struct interval){INT64_MAX, INT64_MAX});
}

static void add_part(struct spans *doings, struct span doing, struct interval within)
{
    doing.time = interval_overlap(doing.time, within);
    if (interval_length(doing.time) > 0)
        APPEND(doings->all, doings->count) = doing;
}

void tasks_cover(struct main_thread *main, struct interval time, enum task_kind kind, const char *name)
{
    AUTO(spans_clear) struct spans old = main->doings;
    const int task = task_number(main, kind, name, NULL);

    main->doings = (struct spans){0};
    for (size_t i = 0; i < old.count; i++)
        add_part(&main->doings, old.all[i], (struct interval){INT64_MIN, time.start});
    if (task != NO_TASK)
        add_part(&main->doings, (struct span){time, (uint32_t)task}, time);
    for (size_t i = 0; i < old.count; i++)
        add_part(&main->doings, old.all[i], (struct interval){time.end, INT64_MAX});
}

void tasks_settle_callees(struct main_thread *main)
{
    AUTO_FREE struct {
        double ps[CALLEE_COUNT];
    } *tallies = memory_new(main->task_count, sizeof *tallies);

    for (size_t i = 0; i < main->doings.count; i++) {
        const struct span *doing = &main->doings.all[i];
        struct task *task = main->tasks[doing->what];
        double *ps = tallies[doing->what].ps;

        ps[doing->number] += doing->number == CALLEE_UNSEEN ? 0 : (double)interval_length(doing->time);
        task->callee = ps[doing->number] > ps[task->callee] ? doing->number : task->callee;
    }
}

void main_thread_clear(struct main_thread *main)
{
    spans_clear(&main->doings);
    TABLE_FREE(main->by_key);
    free(main->tasks);
    *main = (struct main_thread){0};
}
