/* A pass answers one question about a trace. It studies each process by itself, on any thread, and makes a
 * small note. When all hosts are read it reports from the notes: keys of the summary, and findings.
 *
 * A new question is a new file, and a row in passes.c. */
#pragma once

#include "analysis/passes/ledger.h"
#include "analysis/passes/op_totals.h"
#include "core/model/finding.h"

/* One file. */
struct host_file {
    char *name;
    uint64_t bytes, event_count;
    uint64_t sample_count; /* the events that are the recorder's, which goes on in a hang */
    char *error, *warning; /* the first of each that the profiler wrote, or NULL */
    char *crowded_plane;   /* the first that has more names than are held, or NULL */
    bool has_host_plane, host_tracer_off;
};

/* What every pass may know of a process once its events are gone. */
struct rank {
    const struct host_file *host;
    size_t number; /* within its file */
    enum platform platform;
    size_t core_count;
    bool lost_events, compiles_at_end;
    bool has_frames; /* without the Python tracer or the recorder's samples, only annotations name a cause */
    struct pace pace;
    struct books books;
    void **notes; /* by pass */
};

/* A loss is a finding from this share of the time on. */
#define LEAST_PERCENT 5

struct report {
    struct rank *const *ranks; /* by their hosts' names */
    size_t rank_count;
    bool expect_devices;
    enum platform platform;

    json_t *summary, *digest; /* see analysis/digest.h */
    struct findings findings;

    /* What passes leave for later ones. Each may be NULL or empty. */
    const struct rank *slowest; /* its steps are the job's */
    const struct rank *straggler;

    /* The judged time of the average device, in percent, and what no finding has taken of it yet. */
    struct ledger time, unclaimed;
    bool is_judged[PART_COUNT];

    const struct op_total *largest_ops[CATEGORY_COUNT];
    struct hotspot {
        const char *kind; /* "scope" or "op" */
        struct words place;
        double percent; /* of the ops' time */
    } hotspot;          /* where the ops spend the most time */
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

extern const struct pass steps_pass, breakdown_pass, samples_pass, ops_pass, utilization_pass, straggler_pass,
    stall_pass, compilations_pass, spikes_pass, collectives_pass, copies_pass, idle_pass, integrity_pass,
    verdict_pass;

/* Whether the rank ran ops on the job's kind of device. */
static inline bool rank_has_devices(const struct report *report, const struct rank *rank)
{
    return rank->platform == report->platform && rank->core_count > 0;
}

/* Hosts are set against each other by this, as one whose markers are not in the trace counts each run as a
 * step. */
static inline double rank_ps_per_run(const struct rank *rank)
{
    return rank->pace.mean_ps / (double)rank->pace.runs_per_step;
}

static inline bool report_judges_edges(const struct report *report)
{
    return report->is_judged[PART_HEAD] || report->is_judged[PART_TAIL];
}

/* Whether the trace has more than one host. */
bool report_has_hosts(const struct report *report);

/* Takes the value. */
void report_set(struct report *report, const char *key, json_t *value);

/* The format makes the claim. */
void report_finding(struct report *report, struct finding finding, const char *format, ...) PRINTF(3);

/* The judged time of the average device, in percent. The host of one rank may be left out. */
struct ledger report_average(const struct report *report, const struct rank *left_out);

/* The rank that spends the largest share of its judged time so, if any does. A straggler has a finding of its
 * own. */
const struct rank *report_worst(const struct report *report, enum use use);

/* What some of a rank's time went to, for a finding about that time. */
struct blamed {
    const struct cause *cause; /* NULL if none accounts for enough of it to be named */
    const char *source;
    struct words phrase; /* ", most of it in load_batch (train.py:40)", or "" */
};

/* The causes are parts of whole_ps, which is this percentage of the judged time. */
struct blamed blame_causes(const struct causes *causes, double whole_ps, double percent);

/* What would help, where that is particular to the cause; else the general advice. */
const char *advice_for(const struct cause *cause, const char *general);

/* Why a trace of CPUs holds no op, if host_tracer_off. */
#define CLAIM_HOST_TRACER_OFF "host_tracer_level is 0, and a CPU's ops are recorded by the host tracer"
#define ADVICE_HOST_TRACER_OFF "Trace again with host_tracer_level 1 or more, or leave that option out."

/* What would let a trace tell what a host does. */
#define ADVICE_SHOW_HOST                                                                                     \
    "To see what the host does then, trace again with python_tracer_level 1, or wrap the parts of the loop " \
    "in jax.profiler.TraceAnnotation."
