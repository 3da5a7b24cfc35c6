/* A pass answers one question about a trace. It studies each process by itself, on any thread, and makes a
 * small note. When all hosts are read it reports from the notes: keys of the summary, and findings.
 *
 * A new question is a new file, and a row in passes.c. */
#pragma once

#include "analysis/passes/figures.h"
#include "analysis/passes/op_totals.h"
#include "analysis/timeline/blame.h"
#include "core/base/json.h"

/* One file. */
struct host_file {
    char *name;
    uint64_t bytes, event_count;
    uint64_t sample_count; /* the events that are the recorder's, which goes on in a hang */
    char *error, *warning; /* the first of each that the profiler wrote, or NULL */
    bool has_host_plane;
};

/* What every pass may know of a process once its events are gone. */
struct rank {
    const struct host_file *host;
    size_t number; /* within its file */
    enum platform platform;
    size_t core_count;
    bool lost_events;
    struct pace pace;

    /* Within process_window(): how long its devices had no program, and the task most to blame. Without
     * the Python tracer, the recorder's samples or an annotation, the file shows none. */
    double starved_ps;
    struct cause cause;
    bool has_frames;

    void **notes; /* by pass */
};

struct finding {
    const char *code;
    bool misleading;  /* the trace may give a wrong idea, so it also gets a warning */
    double percent;   /* of the time; 0 if it has no such cost */
    const char *host; /* this and the next may be NULL */
    const char *source;
    const char *advice;
    char *claim; /* one sentence, as is the advice */
};

struct report {
    struct rank *const *ranks; /* by their hosts' names */
    size_t rank_count;
    bool expect_devices;
    enum platform platform;

    json_t *summary, *digest; /* see analysis/digest.h */
    struct finding *findings;
    size_t finding_count;

    /* What passes leave for later ones. Each may be NULL or empty. */
    const struct rank *slowest; /* its steps are the job's */
    const struct rank *straggler;
    double straggler_collective_percent; /* what collectives cost the job without the wait for it */
    struct usage step;                   /* the average device's, in the mean step or else the trace */
    double step_ps;
    const struct op_total *largest_ops[CATEGORY_COUNT];
    struct phrase hotspot; /* where the ops spend the most time */
};

struct pass {
    size_t size; /* of a note, which starts zeroed */
    void (*study)(void *note, struct process *process);

    /* With this, all notes become one as they arrive, in any order. It may leave other in any state. */
    void (*merge)(void *into, void *other);

    /* Gets a note for each of the report's ranks, or the one merged note. */
    void (*report)(struct report *report, void *const *notes);
    void (*clear)(void *note);
};

/* In the order in which they report. */
extern const struct pass *const passes[];
extern const size_t pass_count;

extern const struct pass steps_pass, breakdown_pass, ops_pass, utilization_pass, straggler_pass,
    collectives_pass, copies_pass, compilations_pass, idle_pass, spikes_pass, stall_pass, integrity_pass,
    verdict_pass;

/* Whether the rank ran ops on the job's kind of device. */
static inline bool rank_has_devices(const struct report *report, const struct rank *rank)
{
    return rank->platform == report->platform && rank->core_count > 0;
}

/* Whether the trace has more than one host. */
bool report_has_hosts(const struct report *report);

/* Takes the value. */
void report_set(struct report *report, const char *key, json_t *value);

/* The format makes the claim. The finding's other strings must last as long as the notes. */
void report_finding(struct report *report, struct finding finding, const char *format, ...) PRINTF(3);

/* ", most of it in load_batch (train.py:40)", or "" if the cause accounts for too little of the time. */
struct phrase phrase_cause(const struct cause *cause, double starved_ps);

/* The cause's source, if it accounts for enough of the time to be named. */
const char *source_of_cause(const struct cause *cause, double starved_ps);

/* What would let a trace tell what a host does. */
#define ADVICE_SHOW_HOST                                                                                     \
    "To see what the host does then, trace again with python_tracer_level 1, or wrap the parts of the loop " \
    "in jax.profiler.TraceAnnotation."
