/* A series is a list of spans in order, each the work of one would-be step. These make one from each thing
 * in a trace that repeats. */
#pragma once

#include "analysis/timeline/process.h"

/* The markers of the name that best stands for the step. Those with one step_num are one step. */
struct spans series_of_markers(const struct process *process);

/* The program that the steps consist of. */
struct main_program {
    const struct program *program; /* NULL if no device shows any */
    size_t runs_per_step;          /* 0 if only the markers' pace can tell */
    bool by_name;                  /* it was compiled several times, and a step may run any of those */
};

struct main_program main_program_find(const struct process *process, const struct spans *markers);

/* Its runs on one device, less a first one that the start of the trace has cut. */
struct spans series_of_runs(const struct process *process, const struct device *device,
                            const struct main_program *main);

/* A device's line of steps, in which events of one name in a row are one step if the names differ at all. */
struct spans series_of_step_line(const struct device *device);

/* Joins each so many spans into one. */
void series_join(struct spans *series, size_t count);
