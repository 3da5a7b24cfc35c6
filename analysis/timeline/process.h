/* What one process and its devices did during a trace: all that the passes need of its events, in bounded
 * memory. A host's file holds one process, unless several files were joined into it. */
#pragma once

#include "analysis/timeline/runs.h"
#include "core/model/callee.h"

#define PROCESS_MAX_DEVICES 256

/* The later one wins: beside an accelerator, what looks like an op on a host is only its launch. */
enum platform {
    PLATFORM_CPU,
    PLATFORM_ACCELERATOR,
};

struct device {
    char name[64];
    uint64_t ordinal;    /* of a CPU device */
    bool is_sparse_core; /* it assists a TPU, so its idle time is nobody's loss */
    double peak_teraflops, peak_gigabytes;
    struct activity activity;
    struct runs runs;
    struct spans step_line; /* number is the hash of the event's name */
};

/* What the thread that drives the devices was doing. */
enum task_kind {
    TASK_CODE, /* an annotation or a Python function */
    TASK_WAIT,
    TASK_DISPATCH,
    TASK_UPLOAD,
    TASK_TRACE, /* all of compiling that is not the compiler's: tracing, lowering, loading from the cache */
    TASK_COMPILE,
    TASK_KIND_COUNT,
};

static inline bool task_is_compiling(uint64_t kind)
{
    return kind == TASK_TRACE || kind == TASK_COMPILE;
}

struct task {
    struct task_key {
        const char *name; /* what it is, or the function that it dispatches, compiles or waits in; or NULL */
        const char *source; /* or NULL */
        uint64_t kind;
    } key;
    uint32_t number;
    enum callee callee; /* what it spent most of its time in */
    UT_hash_handle hh;
};

/* The main thread: the one that marks the most steps and calls the most jitted functions. */
struct main_thread {
    struct spans doings; /* in order, without overlaps; a span's `what` is a task's number, its `number` an
                            enum callee */
    struct task *by_key, **tasks;
    size_t task_count;
    bool has_frames; /* the Python tracer or the recorder was on */
};

/* Where steps can be seen. */
enum step_source {
    STEPS_LINE,
    STEPS_HOST_ANNOTATION,
    STEPS_DOMINANT_MODULE,
};

/* The figures of a process's whole steps. Without any, count is 0. */
struct pace {
    size_t count;
    enum step_source source;
    size_t runs_per_step; /* of the main program */
    double median_ps, mean_ps, max_ps;
    double spread_ps; /* a standard deviation that outliers do not sway */
    double spike_ps;  /* a longer step is a spike */

    /* The markers' mean distance, if they show only how fast the host dispatches. */
    double dispatch_ps;
};

struct steps {
    struct pace pace;
    int64_t *bounds; /* count + 1 times: each step lasts from one to the next */
};

struct process {
    enum platform platform;
    struct interval trace; /* as far as it is known */
    uint64_t event_count;
    uint64_t sample_count; /* the recorder's events, less those that show JAX compiling */
    bool has_host_plane, lost_events, host_tracer_off;
    char crowded_plane[NAME_SIZE]; /* one that has more names than are held */

    struct programs programs;
    struct ops ops;
    struct device **devices; /* those that ran an op, unless the process is still being read */
    size_t device_count;
    size_t core_count;    /* the devices that are not SparseCores, which come first */
    struct interval busy; /* from their first op to their last */

    /* In these three lists, a span's `what` is an index into labels. */
    struct spans markers;    /* StepTraceAnnotations; number is the step_num */
    struct spans dispatches; /* calls of jitted functions, but not from within one */
    struct spans compiles;   /* the compiler's own work, for the function that `what` names */
    const char **labels;
    size_t label_count;
    struct texts texts;

    uint64_t compile_count;
    double compile_ps;           /* in the compiler */
    struct spans compiler_signs; /* see compiles.c */
    bool compiles_at_end;

    int64_t last_event; /* when the last one ended; the Python tracer's go on after the others have stopped */
    int64_t last_run;   /* when a device last started a program */
    int64_t last_call;  /* when the host last marked a step or dispatched */
    struct interval between_calls; /* from the return of start_trace() to the call of stop_trace(), if seen */

    /* See edges.c. */
    struct interval recording;
    bool has_stopped;
    const struct op *looping;

    double peak_bytes, limit_bytes; /* of the fullest device; 0 if unknown */
    struct main_thread main;
    struct main_thread sampled;   /* the same thread, by the samples alone */
    struct spans sampled_devices; /* a span's `what` says whether the sample found them busy */
    struct steps steps;
};

#define AUTO_PROCESS AUTO(process_release)

/* Reads a file's next process, and leaves the reader before the one after it, or at the file's end. */
int process_read(struct xspace *space, struct process **out, struct error *error);
void process_release(struct process **variable);

/* The number of a marker's or a function's name among the labels. Label 0 stands for none. */
uint32_t process_label(struct process *process, const char *text);

/* What the average device did. SparseCores are left out. */
struct usage process_usage(struct process *process, struct interval time);

/* The time in which the average device had no program to run. */
double process_starved_ps(struct process *process, struct interval time);

static inline struct interval step_at(const struct steps *steps, size_t index)
{
    return (struct interval){steps->bounds[index], steps->bounds[index + 1]};
}

/* From the first whole step's start to the last one's end. Without steps, from the first op to the last. */
struct interval process_window(const struct process *process);
