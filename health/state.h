/* What is known of a job. Only the files of this folder may include this. Times are monotonic, and 0 for
 * what has not happened. */
#pragma once

#include <sys/queue.h>

#include "core/base/clock.h"
#include "health/job.h"
#include "health/pace.h"
#include "health/series.h"
#include "health/trend.h"

/* The steps in which a job compiles, fills its queues and finds its pace. */
#define WARM_UP_STEPS 10

/* JAX runs up to 32 programs ahead of its devices. */
#define RUN_AHEAD_STEPS 40

/* How long it takes until every host has had its say about a moment. */
#define ALL_HEARD_MS (7 * SECOND_MS)

/* Less of a host's time is too few samples to go by. */
#define ENOUGH_TIME_MS 2500

enum {
    MINUTE_SLICES = 6
};

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_HOST,
    MEMORY_KIND_COUNT
};

struct host_health {
    struct job_health *job;
    uint64_t number; /* never 0, and never used again */
    char *agent, *name;
    int64_t index;
    enum recorder recorder;
    int64_t heard_ms, serial, event_id;
    bool exited, hung_up;
    int polls_to_trust; /* until 0 its vanishing is no crash, as it may be a late poll of one that left */

    int64_t step_count;
    int64_t last_step_ms;     /* when its latest step began */
    int64_t records_of_steps; /* those that have told of new steps, after the first few steps */
    const struct place *now;  /* or NULL */
    struct pace pace;
    struct counted {
        double steps, lost_ms;
        int64_t until_ms;
    } counted;      /* the part of pace.slow that its incident has */
    char *slowdown; /* the cause of that incident, or NULL */
    bool compiled;  /* in the record at hand */
    bool spoilt;    /* a trace or a compilation has slowed the steps since last_step_ms */

    struct profile slices[MINUTE_SLICES]; /* the last minute, the newest first */
    double share_on_host, share_waiting;  /* lately */

    struct memory_use memory;
    struct trend trends[MEMORY_KIND_COUNT];
    TAILQ_ENTRY(host_health) link;
};

/* Long steps that a host spent waiting, kept until another host has had time to own up to them. */
struct unclaimed {
    struct cause cause;
    struct repeat repeat;
    int64_t began_ms;
    double step_ms, usual_ms;
};

struct job_health {
    struct job_owner owner;
    struct incidents incidents;
    struct places places;
    TAILQ_HEAD(, host_health) hosts;
    struct host_health *first; /* stands for all, as comes_before() in job.c chooses; or NULL */
    size_t host_count, exited_count, hung_up_count;
    uint64_t joined;
    char *run;
    bool pathways;
    enum job_tracing tracing;
    int64_t reviewed_ms;
    json_t *departed; /* has a key for each agent that has taken its leave */
    json_t *off;      /* [{part, reason}] */

    /* All of this starts afresh when the job does. */
    struct steps {
        int64_t since_ms; /* earlier steps were those of the job before its restart */
        int64_t last_ms, count, compiled_ms;
        char source[16];
        double current_ms;
        struct series series;
    } steps;

    struct {
        int64_t claimed_ms; /* when a host's own code, or a compilation, last held the job up */
        struct unclaimed unclaimed;
    } slow;

    struct {
        int64_t after_ms, heard_ms, progress_ms, deaf_until_ms;
        const char *progress;               /* what the job was last seen doing in place of steps */
        int64_t waited_ms, longest_wait_ms; /* for the devices: in this step, and in one that ended */
        int64_t asked_ms, began_ms, saved_ms, ended_ms;
        struct incident *incident; /* while it lasts */
        double lost_before_ms;     /* in earlier stalls with the same cause */
        char explanation[1800];
        json_t *overdue_stacks; /* of one host, from the last step that was overdue; or NULL */
        int64_t overdue_ms;
        uint64_t overdue_host;
        bool overdue_host_waits;
    } stall;

    struct call_site *call_sites;

    struct leak {
        uint64_t host;             /* 0 while memory is steady */
        struct incident *incident; /* or NULL */
        struct level from, to;
        int64_t first_bytes, first_step, to_step; /* the first two from when the rise was noticed */
        int looks;                                /* at the host's arrays, that have been asked for */
        json_t *bytes_by_line;                    /* at the first of them */
        int64_t looked_ms, looked_bytes;
        const struct place *line; /* or NULL */
        bool arrays_are_steady;
    } leaks[MEMORY_KIND_COUNT];

    struct {
        char *cause; /* of the incident that has ended the job, or NULL */
        char *agent; /* of the host, if all that is known is that it vanished */
        int64_t at_ms;
        char *dead_thread; /* a sentence about the last that died, or NULL */
    } crash;
};

#define FOREACH_JOB_HOST(item, job) \
    for (struct host_health * (item) = TAILQ_FIRST(&(job)->hosts); (item); (item) = TAILQ_NEXT(item, link))

/* job.c */

/* A name for a cause that no other run of the job shares, to free(). */
char *job_name_cause(const struct job_health *job, enum incident_kind kind, const char *what,
                     const char *where);

/* The job's usual step, else its latest, else 0. */
double job_step_ms(const struct job_health *job);

/* The latest slices of the last minute, added up. */
struct profile host_recent_time(const struct host_health *host, size_t slices);

/* slow_steps.c */

void slow_steps_on_event(struct host_health *host, const struct long_steps *steps, int64_t ended_ms);
void slow_steps_on_pace(struct host_health *host, enum pace_news news);

/* For a host without the recorder. */
void slow_steps_on_time(struct host_health *host, double step_ms);
void slow_steps_review(struct job_health *job);

/* The slow_step or recompile incident that is slowing the job now, or NULL. */
const struct incident *slow_steps_current(const struct job_health *job);

/* straggler.c */

struct straggler {
    const struct host_health *host; /* NULL if none stands out */
    bool certain;                   /* it hardly ever waits, so the others wait for it */
    size_t alike;                   /* further hosts of which the same holds */
    struct cause cause;
    double share, others_waiting;
};

struct straggler straggler_find(const struct job_health *job);

/* stall.c */

void stall_on_record(struct host_health *host, const struct record *record);
void stall_on_overdue(struct host_health *host, const struct threads *threads, int64_t at_ms);

/* The stacks that the host has sent since then for an overdue step, or NULL. */
json_t *stall_overdue_stacks(const struct host_health *host, int64_t since_ms);

/* The first step after a gap began then. */
void stall_on_step(struct job_health *job, int64_t step_ms);
void stall_review(struct job_health *job);
void stall_end(struct job_health *job, int64_t ended_ms);

/* Whether the next step is far later than it should be, though perhaps not yet a stall. */
bool stall_is_overdue(const struct job_health *job);

/* What the job is doing in place of steps, such as "compiling", or NULL. */
const char *stall_excuse(const struct job_health *job);

/* recompile.c */

void recompile_on_event(struct host_health *host, const struct compilation *compilation, int64_t ended_ms);
void recompile_forget(struct job_health *job);

/* leak.c */

void leak_on_record(struct host_health *host, bool traced);
void leak_on_arrays(struct host_health *host, const struct arrays *arrays);

/* Ends the rise on one host, or with NULL on any. */
void leak_end(struct job_health *job, const struct host_health *host);

/* The rise that has an incident, or NULL. */
const struct leak *leak_current(const struct job_health *job);

/* crash.c */

void crash_on_exception(struct host_health *host, const struct exception *exception, int64_t at_ms);
void crash_on_vanishing(struct host_health *host, enum departure departure);

/* Takes back the crash of a host that was only cut off, and says whether it did. */
bool crash_on_return(struct job_health *job, const char *agent);
void crash_forget(struct job_health *job);

/* The crash since which the job has made no step, or NULL. */
const struct incident *crash_current(const struct job_health *job);

/* verdict.c */

struct verdict {
    enum health health;
    struct buffer text;
    const struct host_health *host; /* whose time tells most, or NULL */
};

struct verdict verdict_of(const struct job_health *job);
