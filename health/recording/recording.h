/* A recording: the facts of one attempt, as docs/recording.md describes them, in bounded memory. It grows by
 * lines of text, live or from a file, and reads no clock. Times are wall times in ms, and 0 for what has not
 * happened. Texts are "" where there is none. */
#pragma once

#include "health/recording/threads.h"
#include "health/recording/trend.h"

enum devices {
    DEVICES_UNKNOWN,
    DEVICES_IDLE,
    DEVICES_BUSY,
    DEVICES_MIXED,      /* only in a file: a sample is then busy and is_mixed */
    DEVICES_UNHINDERED, /* likewise: it is idle and is_unhindered */
};

/* It stands for the ms before its end. */
struct sample {
    int64_t end_ms;
    const struct node *leaf; /* NULL if the stack could not be read */
    int32_t ms, cpu_ms;      /* the latter of the loop's thread */
    uint16_t running;        /* the number of the program that the devices run, or 0 */
    uint8_t devices;
    bool is_traced : 1, is_late : 1;  /* late: it had to wait for the GIL */
    bool is_mixed : 1;                /* they may be running another program, which is queued with that one */
    bool is_unhindered : 1;           /* in a launch for an idle CPU, and not waiting for a core */
    bool saw_program : 1, saw_op : 1; /* launched in its time */
};

/* Another thread, seen while the loop was held up. */
struct sighting {
    int64_t at_ms;
    const struct node *leaf;
    const char *thread;
    int cpu_percent;
    enum sighting_role {
        SIGHTING_BYSTANDER,
        SIGHTING_RELATED, /* its code names what the loop waits for */
        SIGHTING_HOLDS_GIL,
    } role;
};

/* The launch with this number was then. */
struct mark {
    int64_t at_ms, count;
};

enum program_kind {
    PROGRAM_UNKNOWN,
    PROGRAM_MARKER, /* these three have their kind as their number */
    PROGRAM_CALL,
    PROGRAM_EAGER, /* all of JAX's own operations, outside jit */
    PROGRAM_JIT,
    PROGRAM_LOOP, /* a call in a loop of the user's that launches only such operations */
};

/* Something that is counted: mostly a compiled function, as it is called from one place. */
struct program {
    enum program_kind kind;
    const char *name, *definition; /* the latter is the first line of its function, or "" */
    const struct node *frame;      /* that launches it, or NULL */
    int64_t first_ms;
    int64_t size, leaves; /* the bytes and arrays of its results; for a loop's call, its operations so far */
    bool carries;         /* it is given its own earlier results */
    struct mark *marks;
    size_t mark_count;
    int64_t told_ms; /* for the reader */
};

struct compilation {
    int64_t at_ms, first_ms; /* when it ended. Once there are too many, one stands for all since first_ms */
    int64_t count, ms, tracing_ms, longest_ms;
    const struct node *frame;
    const char *name, *cache, *cause, *detail;
    bool is_eager;
    int64_t nth, equations; /* the latter is 0 if it was too quick to look into */
    struct place hot;       /* the line in a Python loop that makes most of the program */
    int64_t hot_percent;
};

/* The ms and bytes moved are those since the reading before. */
struct gauge {
    int64_t at_ms, ms;
    int64_t bytes[MEMORY_KIND_COUNT];
    int64_t cpu_ms, machine_cpu_ms, machine_idle_ms, children_cpu_ms, moved_bytes;
};

struct checkpoint {
    int64_t at_ms, step; /* the step is -1 if it is not known */
    enum checkpoint_event {
        CHECKPOINT_SAVE,
        CHECKPOINT_SAVED,
        CHECKPOINT_RESTORED,
        CHECKPOINT_EVENT_COUNT,
    } event;
};

extern const char *const checkpoint_event_names[CHECKPOINT_EVENT_COUNT];

struct exception {
    int64_t at_ms;
    const char *name, *message;
    struct thread thread; /* the loop's if it ends the process */
};

struct exit {
    int64_t at_ms, status;
    enum exit_kind {
        EXIT_UNSEEN, /* by a SystemExit that the recorder did not hear of */
        EXIT_STATUS,
        EXIT_EXCEPTION,
        EXIT_INTERRUPT,
        EXIT_SIGNAL, /* known only of the process that `pathprof run` started; the status is the signal */
        EXIT_KIND_COUNT,
    } kind;
    struct place place;
    const char *message;
};

extern const char *const exit_kind_names[EXIT_KIND_COUNT];

/* As the service saw it. */
enum presence_seen {
    SEEN_STARTING, /* it has not found its place in the job yet */
    SEEN_ENROLLED,
    SEEN_CLOSING, /* its connection has closed, and it may yet come back */
    SEEN_LEFT,
    SEEN_HUNG_UP,
    SEEN_SILENT,
    SEEN_ASIDE,  /* it has turned out not to be a host of the job */
    SEEN_MOVED,  /* or to be one of another job */
    SEEN_MISSED, /* it went while the service was away */
    SEEN_COUNT,
};

extern const char *const presence_names[SEEN_COUNT];

enum part_off {
    OFF_RECORDER,
    OFF_STACKS,
    OFF_DEVICES,
    OFF_STEPS,
    OFF_DEVICE_MEMORY,
    OFF_COUNT,
};

extern const char *const part_off_names[OFF_COUNT];

/* One process. */
struct recorded_host {
    const char *agent, *name;
    int64_t number, index;        /* the index is -1 for a process that does not step together with others */
    int64_t began_ms, until_ms;   /* the latter is the end of its last sample */
    bool is_whole;                /* in a large job, most hosts keep only their last 40 s or so */
    bool has_enrolled, has_start; /* the latter, if its samples begin when the recorder did */
    enum presence_seen presence;
    int64_t presence_ms, vanished_ms, returned_ms; /* the last two, of a host that was lost and came back */

    const char *platform, *off[OFF_COUNT]; /* the reason for each part that is off, else NULL */
    int64_t stall_after_ms;                /* -1 if the job does not say */
    int64_t limit_bytes[MEMORY_KIND_COUNT];

    struct sample *samples;
    struct sighting *sightings;
    struct program *programs; /* by number */
    struct compilation *compilations;
    struct gauge *gauges;
    struct checkpoint *checkpoints;
    struct exception *exceptions;
    size_t sample_count, sighting_count, program_count, compilation_count, gauge_count, checkpoint_count,
        exception_count;
    int64_t thinned_until_ms, resolution_ms; /* samples and marks up to then are about so far apart */
    int64_t deaf_ms, deaf_until_ms;          /* for how long launches went unheard, and until when */
    const struct node *cleared_caches;       /* the last frame that did so, or NULL */
    int64_t cleared_ms;
    struct threads stacks; /* the latest */
    int64_t stacks_ms;
    struct trend trends[MEMORY_KIND_COUNT];
    struct piling {
        int64_t at_ms;
        struct place place; /* whose arrays grew between two looks; without a source, none did */
    } piling;
    struct large {
        const char *program; /* the latest to be compiled with a large array, or NULL */
        int64_t bytes;
        struct place place;
    } large;
    struct exit exit;

    /* For the reader. */
    struct code_file *files;
    const struct node **nodes;
    size_t file_count, node_count;
    int64_t names_taken, next_chunk;
    bool is_disturbed, is_warm;
    UT_hash_handle hh;
};

/* What a trace of the job has shown. */
struct traced {
    int64_t at_ms;
    int64_t doubted_ms; /* when one first contradicted the samples */
    double busy_percent;
    struct place hotspot;
    double hotspot_percent;
    size_t finding_count;
    struct traced_finding {
        const char *code, *source, *message;
        double percent;
    } findings[4];
};

/* The usual step of the attempt before, and what the devices waited for in it. */
struct earlier {
    int64_t step_us;
    size_t work_count;
    struct earlier_work {
        int64_t us;
        struct place place;
    } work[20];
};

struct recording {
    struct paths paths;
    const char *id, *target, *job;
    int64_t not_before_ms;      /* the end of the attempt before */
    int64_t began_ms, ended_ms; /* the end is that of a file that was closed */
    int64_t stall_after_ms;
    struct exit exit; /* of the command, under `pathprof run` */
    struct traced traced;
    struct earlier earlier;
    struct recorded_host **hosts, *by_agent, *speaking;
    size_t host_count, whole_count;
    bool has_enrolled; /* any host */
    size_t fact_count; /* it changes whenever the recording does */
};

enum {
    RECORDING_HOSTS = 32768
};

#define AUTO_RECORDING AUTO(recording_release)

struct recording *recording_new(void);
void recording_release(struct recording **recording);

/* Takes whole lines, and changes the text. A line that makes no sense is passed over, and a number is cut to
 * its range, so that any text gives a recording that can be judged. */
void recording_add(struct recording *recording, char *text);

/* What a line of an agent's is. All others are the service's to write. */
enum line_kind {
    LINE_OTHER,
    LINE_NAME,
    LINE_CHUNK, /* the first of one */
    LINE_FACT,
    LINE_FATE, /* a fact that is kept of every host */
};

enum line_kind recording_line_kind(const char *line);

struct recorded_host *recording_find(const struct recording *recording, const char *agent);

static inline bool host_is_there(const struct recorded_host *host)
{
    return host->presence <= SEEN_CLOSING;
}

static inline bool host_was_lost(const struct recorded_host *host)
{
    return host->presence == SEEN_HUNG_UP || host->presence == SEEN_SILENT || host->presence == SEEN_MISSED;
}

/* Of so many samples in a trace: the percent in which they have the devices busy, and in which it has. */
bool samples_are_contradicted(int64_t count, double sampled_percent, double shown_percent);

/* The place of the first sample that ends after a time. */
size_t host_sample_after(const struct recorded_host *host, int64_t at_ms);

/* The reading that covers a time, else the last, else NULL. */
const struct gauge *host_gauge_at(const struct recorded_host *host, int64_t at_ms);

/* How many launches there had been by then. */
int64_t program_count_at(const struct program *program, int64_t at_ms);

/* The place of its first mark after a time. */
size_t program_mark_after(const struct program *program, int64_t at_ms);

static inline struct mark program_last(const struct program *program)
{
    return program->mark_count ? program->marks[program->mark_count - 1] : (struct mark){0};
}

double ms_per_launch(const struct mark *first, const struct mark *last);

/* Whether far fewer launches than usual came between a mark and the one before. Of marks that have been
 * thinned, only such a pair tells of a wait. */
bool program_waited_before(const struct program *program, size_t mark);

/* Leaves a few thousand samples of each host, which keep their shares. */
void recording_coarsen(struct recording *recording);

/* For the reader: keeps a host within its bounds. */
void host_thin_out(struct recorded_host *host);
