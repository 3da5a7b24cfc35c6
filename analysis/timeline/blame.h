/* Which of the main thread's tasks the devices waited for. */
#pragma once

#include "analysis/timeline/process.h"

/* The main thread's time during some intervals, and the part of it in which the average device had no
 * program to run. Starts as {process}. */
struct blame {
    struct process *process;
    double starved_ps; /* in all, also while the thread did nothing that the trace shows */
    struct cost {
        double spent_ps, starved_ps;
    } kinds[TASK_KIND_COUNT], *tasks;
    size_t next_doing;
};

#define AUTO_BLAME AUTO(blame_clear)

void blame_add(struct blame *blame, struct interval time);

/* Of both stages. */
static inline struct cost blame_compiling(const struct blame *blame)
{
    const struct cost *tracing = &blame->kinds[TASK_TRACE], *compiling = &blame->kinds[TASK_COMPILE];

    return (struct cost){tracing->spent_ps + compiling->spent_ps,
                         tracing->starved_ps + compiling->starved_ps};
}

/* Adds so many times the other's tasks, which may be a negative number. */
void blame_mix(struct blame *blame, double times, const struct blame *other);
void blame_clear(struct blame *blame);

/* A task as a finding names it: load_batch, or "compiling train_step". Starts as {0}, which is none. */
struct cause {
    char *name, *source;
    enum task_kind kind;
    enum callee callee;
    double ps;
};

/* The costliest first. Starts as {0}. */
struct causes {
    struct cause *all;
    size_t count;
};

#define KINDS_ALL (~0U)
#define KINDS_COMPILING (1U << TASK_TRACE | 1U << TASK_COMPILE)

/* So many of the tasks during which the devices starved longest. Bit N of kinds admits those of kind N. */
struct causes blame_worst(const struct blame *blame, unsigned kinds, size_t most);

/* The wait in which the thread spent longest, if any. Its name is the function that waits, or NULL. */
struct cause blame_longest_wait(const struct blame *blame);
void cause_clear(struct cause *cause);

/* Takes the other's causes, and adds up those that both have. */
void causes_merge(struct causes *causes, struct causes *other);
void causes_clear(struct causes *causes);
