#include "analysis/timeline/blame.h"

static void add_cost(struct cost *cost, double spent_ps, double starved_ps)
{
    cost->spent_ps += spent_ps;
    cost->starved_ps += starved_ps;
}

/* Intervals mostly come in order, so the search starts where the last one ended. */
static size_t first_doing(const struct blame *blame, int64_t time)
{
    const struct spans *doings = &blame->process->main.doings;
    const size_t next = blame->next_doing;
    const bool follows = next > 0 && doings->all[next - 1].time.start < time &&
                         (next == doings->count || doings->all[next].time.start >= time);
    const size_t after = follows ? next : spans_from(doings, time);

    return after - (after > 0);
}

void blame_add(struct blame *blame, struct interval time)
{
    const struct main_thread *main = &blame->process->main;
    size_t at = first_doing(blame, time.start);

    if (!blame->tasks)
        blame->tasks = memory_new(main->task_count, sizeof *blame->tasks);
    blame->starved_ps += process_starved_ps(blame->process, time);
    for (; at < main->doings.count && main->doings.all[at].time.start < time.end; at++) {
        const struct span *doing = &main->doings.all[at];
        const struct interval part = interval_overlap(doing->time, time);
        const double spent_ps = (double)interval_length(part);
        const double starved_ps = spent_ps > 0 ? process_starved_ps(blame->process, part) : 0;

        add_cost(&blame->tasks[doing->what], spent_ps, starved_ps);
        add_cost(&blame->kinds[main->tasks[doing->what]->key.kind], spent_ps, starved_ps);
    }
    blame->next_doing = at;
}

void blame_mix(struct blame *blame, double times, const struct blame *other)
{
    const size_t count = blame->process->main.task_count;

    if (!blame->tasks)
        blame->tasks = memory_new(count, sizeof *blame->tasks);
    for (size_t i = 0; other->tasks && i < count; i++)
        add_cost(&blame->tasks[i], times * other->tasks[i].spent_ps, times * other->tasks[i].starved_ps);
}

void blame_clear(struct blame *blame)
{
    free(TAKE(blame->tasks));
}

static char *describe(const struct task_key *task)
{
    const char *name = task->name ? task->name : "", *in = task->name ? " in " : "";

    switch (task->kind) {
    case TASK_WAIT:
        return text_format("waiting for a result%s%.200s", in, name);
    case TASK_UPLOAD:
        return text_format("copying to the device%s%.200s", in, name);
    case TASK_DISPATCH:
        return text_format("dispatching %.200s", task->name ? name : "a function");
    case TASK_TRACE:
        return text_format("tracing %.200s", task->name ? name : "a function");
    case TASK_COMPILE:
        return text_format("compiling %.200s", task->name ? name : "a function");
    default:
        return text_copy(name);
    }
}

struct causes blame_worst(const struct blame *blame, unsigned kinds, size_t most)
{
    const struct main_thread *main = &blame->process->main;
    AUTO_FREE bool *is_taken = memory_new(main->task_count, sizeof *is_taken);
    struct causes causes = {0};

    while (blame->tasks && causes.count < most) {
        const struct task *worst = NULL;
        double ps = 1000; /* any less is an error of rounding */

        for (size_t i = 0; i < main->task_count; i++) {
            if (!is_taken[i] && kinds >> main->tasks[i]->key.kind & 1 && blame->tasks[i].starved_ps > ps) {
                worst = main->tasks[i];
                ps = blame->tasks[i].starved_ps;
            }
        }
        if (!worst)
            break;
        is_taken[worst->number] = true;
        APPEND(causes.all, causes.count) = (struct cause){describe(&worst->key), text_copy(worst->key.source),
                                                          (enum task_kind)worst->key.kind, worst->callee, ps};
    }
    return causes;
}

struct cause blame_longest_wait(const struct blame *blame)
{
    const struct main_thread *main = &blame->process->main;
    const struct task_key *wait = NULL;
    double ps = 0;

    for (size_t i = 0; blame->tasks && i < main->task_count; i++) {
        if (main->tasks[i]->key.kind == TASK_WAIT && blame->tasks[i].spent_ps > ps) {
            wait = &main->tasks[i]->key;
            ps = blame->tasks[i].spent_ps;
        }
    }
    return wait ? (struct cause){text_copy(wait->name), text_copy(wait->source), TASK_WAIT, .ps = ps}
                : (struct cause){0};
}

void cause_clear(struct cause *cause)
{
    free(cause->name);
    free(cause->source);
    *cause = (struct cause){0};
}

static int costliest_first(const void *a, const void *b)
{
    const struct cause *x = a, *y = b;

    return x->ps != y->ps ? ORDER(y->ps, x->ps) : strcmp(x->name, y->name);
}

static bool is_same(const struct cause *a, const struct cause *b)
{
    return text_equal(a->name, b->name) && (a->source == b->source || text_equal(a->source, b->source));
}

void causes_merge(struct causes *causes, struct causes *other)
{
    for (size_t i = 0; i < other->count; i++) {
        size_t at = 0;

        while (at < causes->count && !is_same(&causes->all[at], &other->all[i]))
            at++;
        if (at < causes->count) {
            causes->all[at].ps += other->all[i].ps;
        } else {
            APPEND(causes->all, causes->count) = other->all[i];
            other->all[i] = (struct cause){0};
        }
    }
    causes_clear(other);
    SORT(causes->all, causes->count, costliest_first);
}

void causes_clear(struct causes *causes)
{
    for (size_t i = 0; i < causes->count; i++)
        cause_clear(&causes->all[i]);
    free(causes->all);
    *causes = (struct causes){0};
}
