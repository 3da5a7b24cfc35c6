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

/* Leaves only what goes beyond so many times the usual. */
void blame_subtract(struct blame *blame, const struct blame *usual, double times);
void blame_clear(struct blame *blame);

/* A task as a finding names it: load_batch, or "compiling train_step". Starts as {0}, which is none. */
struct cause {
    char *name, *source;
    enum task_kind kind;
    double ps;
};

/* The task during which the devices starved longest, if any. It is not given again. */
struct cause blame_take_worst(struct blame *blame);

/* The wait in which the thread spent longest, if any. Its name is the function that waits, or NULL. */
struct cause blame_longest_wait(const struct blame *blame);
void cause_clear(struct cause *cause);
