/* The one judge of a job. It is a function of a recording and a time, so that any verdict can be replayed
 * from a file. hearing.h says how it goes about that. */
#pragma once

#include "core/base/buffer.h"
#include "core/model/finding.h"
#include "health/recording/recording.h"

enum health {
    HEALTH_UNKNOWN,
    HEALTH_OK,
    HEALTH_SLOW,
    HEALTH_STALLED,
    HEALTH_COUNT
};

extern const char *const health_names[HEALTH_COUNT];

enum incident_kind {
    INCIDENT_NONE,
    INCIDENT_SLOW_STEP,
    INCIDENT_STALL,
    INCIDENT_RECOMPILE,
    INCIDENT_MEMORY_GROWTH,
    INCIDENT_CRASH,
    INCIDENT_KIND_COUNT,
};

extern const char *const incident_kind_names[INCIDENT_KIND_COUNT];

enum heading {
    HEADING_COMPUTE,
    HEADING_HOST,
    HEADING_STARTUP,
    HEADING_COMPILE,
    HEADING_CHECKPOINT,
    HEADING_EVALUATION,
    HEADING_STALL,
    HEADING_RESTART,
    HEADING_REDONE,
    HEADING_UNKNOWN,
    HEADING_COUNT,
};

extern const char *const heading_keys[HEADING_COUNT], *const heading_names[HEADING_COUNT];

/* A loss is a finding from this share of the time on, and keeps a job from being healthy from that one. */
#define LEAST_PERCENT 3
#define HEALTHY_PERCENT 5

/* Adds the two largest losses in one sentence, and what to do about the first. False if none is worth it. */
bool losses_tell(const struct findings *findings, struct buffer *verdict);

/* Adds a loss that a trace has found, in the words of the account. */
void losses_add_traced(struct findings *findings, struct finding finding, const char *message);

/* A loss's message begins with its percentage and these words. */
#define LOSS_LEAD " of the time goes to "

enum {
    MOST_HOSTS_NAMED = 64
};

struct repeat {
    int64_t began_ms, ended_ms; /* the end so far, if it lasts */
    int64_t count, step;
    double lost_ms;
};

/* Something that deserves an incident. It is found again at each judgement, for as long as the recording
 * shows it. */
struct trouble {
    enum incident_kind kind;
    char *cause;        /* the same for the same trouble, though it may be found out only as that goes on */
    bool is_state;      /* the job is in it, at most one of a kind at a time; else it is made of events */
    bool lasts;         /* a state that the job is still in, or events that still slow it */
    bool only_amends;   /* it corrects an incident, and opens none */
    bool is_in_devices; /* no line of the job's explains it */
    char *headline;
    char *explanation;                /* follows the headline. NULL if it is no longer known */
    char *source;                     /* or NULL */
    const struct recorded_host *host; /* the one that it is mostly about, or NULL */
    json_t *hosts, *stacks;           /* the stacks may be NULL */
    struct repeat *repeats;           /* in order */
    size_t repeat_count;
};

/* Some of the latest steps. The time is without pauses, traces, compilations and evaluations. */
struct stride {
    int64_t ended_ms, steps;
    double ms;
};

/* What only a trace can tell. */
struct open_question {
    char *lead;              /* the start of the verdict, which stands. NULL if the account settles all */
    int64_t trace_ms;        /* a length that holds whole steps */
    int64_t slowed_since_ms; /* if it is the devices that have slowed */
    bool is_blind;           /* the samples do not show whether the devices have work */
    bool is_stuck;           /* the job waits for its devices, and makes no step */
    bool is_early;           /* a few more seconds will tell much more */
};

/* How a job is at a time. */
struct judgement {
    enum health health;
    char *verdict;
    json_t *details; /* what GET /targets/{name} adds */
    struct findings findings;
    double period_ms; /* that those are of: the last minute, or less */
    struct open_question open;
    struct trouble *troubles;
    size_t trouble_count;

    /* Each is 0 if it is not known. */
    double step_ms, usual_ms;
    double slowed_ms; /* the pace of a slowdown that lasts */
    int64_t steps, stepped_ms, heard_ms;
    int64_t progressed_ms; /* the last sign of progress of a job that is still there */
    bool is_on_cpu;
    bool has_failed;
    bool is_running;  /* some host is still there */
    bool is_in_doubt; /* its pace is new, or the latest steps were slow */
    struct stride *strides;
    size_t stride_count;
};

/* Hosts that have told nothing for some seconds before now_ms are taken to be silent. */
struct judgement judge_health(const struct recording *recording, int64_t now_ms);
void judgement_clear(struct judgement *judgement);

/* The pace of so many steps in a row that each took over factor times the usual, if the last of them ended
 * after since_ms. Else 0. */
double judgement_slow_run(const struct judgement *judgement, double factor, int64_t steps, int64_t since_ms);

/* The account of an attempt, as if it were a whole run, and under "attempt" what health/runs/ needs to join
 * it to others. now_ms counts only for one that has not ended. */
json_t *judge_attempt(const struct recording *recording, int64_t now_ms);

/* Gives each sample of the host that stands for the job, and whether its devices then had no work. */
void judge_samples(const struct recording *recording,
                   void (*take)(void *context, const struct sample *sample, bool is_idle), void *context);

/* An attempt in order of time. It points into the recording. */
struct course {
    struct passage {
        int64_t from_ms, to_ms;
        enum heading heading;
        bool is_idle;             /* the devices have no work */
        const struct node *frame; /* where the loop is, or NULL */
    } * passages;
    size_t passage_count;
    const struct program *steps; /* or NULL */
    int64_t skipped;             /* of its launches, which are no steps */
    json_t *incidents;           /* those that the recording still shows, oldest first and without ids */
};

/* `attempts` are those of its run's document. */
struct course judge_course(const struct recording *recording, const json_t *attempts, int64_t now_ms);
void course_clear(struct course *course);

/* The number of the program whose launches are now a host's steps, or 0. It takes no time to speak of. */
size_t judge_step_program(const struct recorded_host *host);

/* When a host failed or was lost, or 0. */
int64_t judge_failed_at(const struct recorded_host *host);

/* The host that has the most memory in use, or NULL. */
const struct recorded_host *judge_fullest_host(const struct recording *recording);
