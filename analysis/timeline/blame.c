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

void blame_subtract(struct blame *blame, const struct blame *usual, double times)
{
    blame->starved_ps -= times * usual->starved_ps;
    for (size_t i = 0; blame->tasks && usual->tasks && i < blame->process->main.task_count; i++)
        add_cost(&blame->tasks[i], -times * usual->tasks[i].spent_ps, -times * usual->tasks[i].starved_ps);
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
    case TASK_COMPILE:
        return text_format("compiling %.200s", task->name ? name : "a function");
    default:
        return text_copy(name);
    }
}

struct cause blame_take_worst(struct blame *blame)
{
    const struct main_thread *main = &blame->process->main;
    size_t worst = 0;

    if (!blame->tasks || main->task_count == 0)
        return (struct cause){0};
    for (size_t i = 1; i < main->task_count; i++)
        if (blame->tasks[i].starved_ps > blame->tasks[worst].starved_ps)
            worst = i;

    const struct task_key *task = &main->tasks[worst]->key;
    const double ps = blame->tasks[worst].starved_ps;

    if (ps < 1000)
        return (struct cause){0};
    blame->tasks[worst].starved_ps = 0;
    return (struct cause){describe(task), text_copy(task->source), (enum task_kind)task->kind, ps};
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
    return wait ? (struct cause){text_copy(wait->name), text_copy(wait->source), TASK_WAIT, ps}
                : (struct cause){0};
}

void cause_clear(struct cause *cause)
{
    free(cause->name);
    free(cause->source);
    *cause = (struct cause){0};
}
