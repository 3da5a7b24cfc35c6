/* What the judge knows while it looks at a recording. Only the files of this folder may include this.
 *
 * It hears one host, which stands for the job. loop.c finds that host's steps, calls.c puts each call path
 * under one call of the loop, and moments.c gives each sample its heading. Then each question has a file,
 * which adds findings, troubles or both. verdict.c and account.c put the answers together. */
#pragma once

#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/model/callee.h"
#include "core/model/finding.h"
#include "health/judge/judge.h"

/* The steps in which a job compiles, fills its queues and finds its pace. */
#define WARM_UP_STEPS 10

/* JAX runs up to 32 programs ahead of its devices. */
#define RUN_AHEAD_STEPS 40

#define ASK_WHY "`pathprof why` looks into that with a trace."
#define ADVICE_FASTER "Make that faster, or move it to another thread."
#define ADVICE_GROWTH "Look for something there that grows with each step, such as a history or a log."

/* Pauses and compilations are looked for so far back, and slow a job if they take so much of its time. */
#define REPEATS_MS HOUR_MS
#define SLOW_SHARE 0.05

/* More than three polls. */
#define SILENCE_MS (10 * SECOND_MS)

struct period {
    int64_t from_ms, to_ms;
};

static inline double period_ms(struct period period)
{
    return (double)MAX(period.to_ms - period.from_ms, 0);
}

static inline struct period period_within(struct period period, struct period bounds)
{
    return (struct period){MAX(period.from_ms, bounds.from_ms), MIN(period.to_ms, bounds.to_ms)};
}

#define ALWAYS ((struct period){0, INT64_MAX})

struct loop_found {
    const struct program *steps; /* what is counted, or NULL if there is no loop */
    const struct program *main;  /* the program that a step launches, or NULL */
    const struct node *launch;   /* where: the user's line, or in a library's loop the frame itself */
    const struct node *frame;    /* the frame that holds the outermost loop around that, or NULL */
    int64_t skipped;             /* marks that came before any work, and are no steps */
    int64_t count;
    bool is_counted;      /* no launch went unheard */
    struct period period; /* from the first step's start to the last one's end */
    double mean_ms;
};

enum phase {
    PHASE_START,
    PHASE_LOOP,
    PHASE_REST, /* after the loop, or in a job that has none */
    PHASE_COUNT,
};

/* One thing that the job does, with all that is under it. */
struct call {
    enum call_kind {
        CALL_LINE,
        CALL_STEP, /* the launch of the main program */
        CALL_IMPORTS,
        CALL_GC,
        CALL_GIL,
    } kind;
    enum phase phase;
    const struct node *frame; /* that makes the call, or NULL */
    const struct node *part;  /* in a library's loop: the first frame under that but a wrapper, or NULL */
    size_t number;

    /* Of the whole loop. */
    double ms, op_ms, device_ms, saving_ms;
    double eager_ms;                     /* in which the devices run operations outside jit */
    int64_t samples, visits, last_visit; /* visits are the steps in which it was seen */
    struct sighted {
        double ms, age_ms; /* how old the step was, summed by time */
        int64_t samples, visits;
    } first_step, thinned, later;
    struct beat {
        int64_t steps; /* the latest visits have been a multiple of so many steps apart */
        int64_t in_a_row, last_step, visits, kept;
    } beat;
    bool has_program; /* that most steps do not launch */
    bool is_occasional, is_evaluation, is_saving;
};

/* What a leaf means to the questions. */
struct meaning {
    bool is_known;
    struct call *calls[PHASE_COUNT];
    enum callee callee;
    bool is_in_loop, is_in_framework;
    bool blocks;                           /* a launch that takes too long to be only a dispatch */
    bool runs_after;                       /* a launch whose program is seen to run once that has returned */
    const struct compilation *compilation; /* the latest from there, or NULL */
};

/* What a sample means. */
struct moment {
    struct call *call; /* or NULL */
    enum heading heading;
    enum phase phase;
    bool is_busy : 1;  /* the devices have work */
    bool waits : 1;    /* the loop waits for them */
    bool is_op : 1;    /* it runs op by op */
    bool stepped : 1;  /* a step began */
    bool is_pause : 1; /* see pauses.c */
};

struct slowdown {
    struct period period, usual; /* the first is empty if there is none */
    double ms, usual_ms;         /* of a step */
    int64_t steps;
    bool lasts, creeps;
    bool is_since_restart; /* the usual pace is that of the attempt before */
    double lost_ms;
};

/* An attempt, or in an elastic job one of several in the same processes. */
struct life {
    struct period period;
    int64_t stepped_ms;    /* its first step, or 0 */
    int64_t restored_step; /* or -1 */
    int64_t redone_steps;
};

enum {
    MOST_LIVES = 256,
    MOST_SETBACKS = 4,
};

struct hearing {
    const struct recording *recording;
    int64_t now_ms;
    bool is_live; /* the question is how the job is, and not where its time went */
    bool is_part; /* of a longer run, so that its counts are not to be told */
    const struct recorded_host *host;
    size_t host_count;          /* of the job */
    bool is_blind;              /* the samples do not show whether the devices have work */
    bool queue_fills;           /* the loop is often held up in a launch */
    int64_t compiling_since_ms; /* without a break, up to the last sample */
    struct loop_found loop;

    struct meaning *meanings; /* by the leaf's number */
    struct call **calls;
    size_t call_count;
    struct call **program_calls; /* by the program's number, for those that most steps do not launch */
    struct moment *moments;      /* one for each sample */

    /* The answers. Findings are about the period. */
    struct period period;
    struct findings findings;
    struct judgement judgement;
    struct slowdown slowdown;
    struct life *lives;
    size_t life_count;
    struct straggler {
        const struct recorded_host *host; /* or NULL */
        size_t alike;
        double share; /* of its time that it keeps the others waiting */
    } straggler;
    struct quiet {
        int64_t since_ms;   /* the last sign of progress */
        const char *excuse; /* what the job does in place of steps, or NULL */
        bool is_overdue, is_in_loop;
    } quiet;
};

#define FOREACH_SAMPLE(at, hearing, within)                                                             \
    for (size_t(at) = host_sample_after((hearing)->host, (within).from_ms);                             \
         (at) < (hearing)->host->sample_count && (hearing)->host->samples[at].end_ms <= (within).to_ms; \
         (at)++)

#define FOREACH_HOST_OF_JOB(item, hearing)                                                          \
    for (const struct recorded_host *(item) = next_host_of_job((hearing)->recording, NULL); (item); \
         (item) = next_host_of_job((hearing)->recording, item))

/* What a run's figures for the devices are about. */
static inline struct period period_of_work(const struct hearing *hearing)
{
    return hearing->loop.steps ? hearing->loop.period : hearing->period;
}

static inline enum activity activity_of(const struct sample *sample)
{
    return sample->leaf ? (enum activity)sample->leaf->key.activity : ACTIVITY_HOST;
}

static inline bool sample_sleeps(const struct sample *sample)
{
    return sample->leaf && text_equal(sample->leaf->key.name, "sleep");
}

static inline bool moment_is_lost(const struct moment *moment)
{
    return moment->heading != HEADING_COMPUTE && moment->heading < HEADING_STALL;
}

/* The files come in layers, from the lowest up, and make no circle of calls. */

/* signs.c */

/* A launcher or a loader is recorded too, until it is plain that others are the hosts. */
const struct recorded_host *next_host_of_job(const struct recording *recording,
                                             const struct recorded_host *host);

/* Whether others take so much of the machine that the job's pace is not its own. */
bool host_is_crowded(const struct recorded_host *host, int64_t at_ms);

bool frame_is_wrapper(const struct node *frame);

/* The frame that made a launch, which is not JAX's. */
const struct node *launch_site(const struct node *node);

/* For any host: whether its devices had work, or it waited for them. */
bool sample_seems_busy(const struct sample *sample);

/* answers.c */

/* The claim is "N% of the time goes to WHAT." A loss under LEAST_PERCENT is left out. */
void hearing_add_loss(struct hearing *hearing, struct finding finding, const char *format, ...) PRINTF(3);

/* The format makes the cause. The pointer lasts until the next is added. */
struct trouble *hearing_add_trouble(struct hearing *hearing, enum incident_kind kind, const char *source,
                                    const struct recorded_host *host, const char *format, ...) PRINTF(5);

/* The first that lasts, or NULL. */
const struct trouble *hearing_lasting(const struct hearing *hearing, enum incident_kind kind);

/* The share of the time that its repeats cost, and whether they still slow the job. */
double repeats_share(const struct trouble *trouble);
bool repeats_still_slow(const struct hearing *hearing, const struct trouble *trouble);

/* "That has happened 12 times, about every 100 steps, and has cost 9.6 s (53% of the time)" */
struct words repeats_describe(const struct trouble *trouble);

/* " on w1", or "" in a job of one host. */
struct words hearing_on_host(const struct hearing *hearing, const struct recorded_host *host);

/* loop.c */

/* The loop of the whole run, or the one that the job is in now. */
struct loop_found loop_find(const struct recorded_host *host, bool is_current);
bool loop_holds(const struct loop_found *loop, const struct node *leaf);

/* "marker", "call" or "found". */
const char *loop_source(const struct loop_found *loop);
int64_t loop_steps_at(const struct loop_found *loop, int64_t at_ms);
int64_t loop_steps_in(const struct loop_found *loop, struct period period);

/* The mean step in a period, as the job's own log would show it. 0 if it holds no whole step. */
double loop_mean_ms(const struct loop_found *loop, struct period period);

/* Whether the program is a part of the job's work, rather than one that runs now and then. */
bool loop_launches_often(const struct loop_found *loop, const struct program *program);

/* calls.c */

struct meaning *meaning_of(struct hearing *hearing, const struct node *leaf);
struct call *call_in_loop(struct hearing *hearing, const struct node *node);

/* Outside the loop there is no step to measure by, so the calls are the innermost that cost enough. */
void calls_find_outside(struct hearing *hearing, enum phase phase);

/* Whether it compiles one of the job's functions, and not one of JAX's own operations. */
bool sample_compiles_function(struct hearing *hearing, const struct sample *sample);

/* frequency.c */

/* Takes the loop's samples in order, each with the place of the first of the steps' marks after it. */
void call_note_sample(const struct hearing *hearing, struct call *call, const struct sample *sample,
                      size_t next_mark);

int64_t count_unthinned_steps(const struct hearing *hearing);
bool call_is_too_long_for_every_step(const struct hearing *hearing, const struct call *call);
bool call_keeps_a_beat(const struct call *call);

static inline bool call_is_of_every_step(const struct call *call)
{
    return call && !call->is_occasional && !call->is_evaluation;
}

/* moments.c */

void moments_find(struct hearing *hearing);

/* Adds up the headings of a period, and returns the ms in which the devices were busy. */
double moments_add_up(const struct hearing *hearing, struct period period, double ms[HEADING_COUNT]);

enum heading heading_after_samples(const struct hearing *hearing);

/* All of the hearing's period, also where there is no sample. */
void headings_add_up(const struct hearing *hearing, double ms[HEADING_COUNT]);
json_t *headings_to_json(const struct hearing *hearing, double ms[HEADING_COUNT]);

/* Whether a sample counts towards the pace. */
bool moment_is_of_pace(const struct hearing *hearing, size_t at);

/* The longest that it can take only to launch it. */
double dispatch_allowance_ms(const struct program *program);

/* profile.c: time by call path. */

struct profile {
    const struct paths *paths;
    double *ms; /* by node. Once it is summed, a frame's holds all that is under it */
    double total_ms;
};

#define AUTO_PROFILE AUTO(profile_clear)

struct profile profile_new(const struct hearing *hearing);
void profile_clear(struct profile *profile);

/* The leaf may be NULL, and the time negative, to take a usual step away. */
void profile_add(struct profile *profile, const struct node *leaf, double ms);
void profile_sum(struct profile *profile);

/* The innermost frame of the user's, at or under `from`, that has so large a part; else the one around that.
 */
const struct node *profile_hot_line(const struct profile *profile, const struct node *from, double share);

/* The child that has half of a frame's time, going by functions and not by their lines; or NULL. */
const struct node *profile_main_child(const struct profile *profile, const struct node *frame);
double profile_share_of(const struct profile *profile, enum activity activity);

/* Where the loop mostly waits for a result, in one call or with NULL in any, and how long it waits in all. */
const struct node *profile_waiting_line(const struct hearing *hearing, struct period period,
                                        const struct call *call, double *waited_ms);

/* subject.c: how a cost is named. */

struct subject {
    struct words words; /* "load_batch (train.py:40), which calls sleep" */
    const char *source; /* the line to change, or NULL */
    const struct node *line;
    enum callee callee;
    const char *advice; /* particular to it, or NULL */
};

/* The call may be NULL, for another host than the one that is heard. */
struct subject subject_of(struct hearing *hearing, const struct call *call, const struct profile *profile,
                          struct period period);

/* What another host does in a period while its devices have no work. Returns for what share of it. */
double subject_on_host(struct hearing *hearing, const struct recorded_host *host, struct period period,
                       struct subject *out);

/* "Keras", for the package keras. */
struct words library_name(const char *package);

/* The questions, in the order in which they are asked. */

void ask_of_stalls(struct hearing *hearing);
void ask_of_pauses(struct hearing *hearing);
void ask_of_pace(struct hearing *hearing);
void ask_of_recompiles(struct hearing *hearing);
void ask_of_memory(struct hearing *hearing);
void ask_of_endings(struct hearing *hearing);

struct straggler find_straggler(const struct hearing *hearing, struct period period);
void find_costs(struct hearing *hearing);
void find_compilations(struct hearing *hearing);
void find_stalls(struct hearing *hearing);
void find_on_devices(struct hearing *hearing);

/* stalls.c: where a job stands that has shown no progress for some seconds, or NULL. */
char *standstill_explain(struct hearing *hearing);

/* slowdown.c: says why steps have slowed. The call is NULL if the time goes to the devices. */
void slowdown_explain(struct hearing *hearing);
const struct call *slowdown_call(struct hearing *hearing);

/* endings.c */

struct ending {
    enum run_state {
        RUN_RUNNING,
        RUN_FINISHED,
        RUN_FAILED,
        RUN_INTERRUPTED,
        RUN_LOST,
    } state;
    int64_t at_ms, exit_code; /* the code is -1 if it is not known */
    const char *source;
    bool others_are_left; /* some hosts still run */
    char how[1400];       /* "failed in load_batch (train.py:44), with ValueError: bad shard." */
    char advice[1024];    /* a sentence, or "" */
};

struct ending ending_of_run(const struct hearing *hearing);

static inline bool ending_is_failure(const struct ending *ending)
{
    return ending->state == RUN_FAILED || ending->state == RUN_LOST;
}

/* setbacks.c */

/* Finds the lives, and gives their headings to the moments that all but the last have lost. */
void setbacks_find(struct hearing *hearing);

/* The same for what a life has done since a checkpoint's step. */
void setbacks_go_back(struct hearing *hearing, struct life *life, int64_t step);

/* The steps that the next attempt may begin from, the latest first. Returns how many they are. */
size_t setbacks_cuts(const struct hearing *hearing, int64_t steps[MOST_SETBACKS]);

/* The step that this one began from, or -1. */
int64_t setbacks_first_step(const struct hearing *hearing);
bool setbacks_has_restored(struct hearing *hearing);

/* {count, every, source} */
json_t *setbacks_saves_to_json(const struct hearing *hearing);

/* programs.c */

/* [{name, source, launches, busy_ms, percent}] of the period, the busiest first. */
json_t *programs_to_json(const struct hearing *hearing, struct period period);

/* sight.c */

/* How busy the devices are in a period, and how well that is known. */
struct sight {
    bool is_seen;          /* the samples tell */
    const char *why_not;   /* NULL if they do, or if there are none */
    double busy_percent;   /* by the samples, else by a trace, else -1 */
    double missed_percent; /* the most that waits for the GIL may hide, or 0 if that is little */
};

struct sight sight_of(const struct hearing *hearing, struct period period);

/* The clause that takes the place of the samples' figure. */
struct words words_on_unseen(const struct hearing *hearing, struct sight sight);

/* Whether the samples cannot tell the steps' time on the devices from that of an evaluation. */
bool evaluation_is_mixed_in(const struct hearing *hearing);
void notes_add_unseen(const struct hearing *hearing, struct period period, json_t *notes);

/* hearing.c */

/* Takes the hearing as far as the answers that do not depend on its period. */
void hearing_open(struct hearing *hearing, const struct recording *recording, int64_t now_ms, bool is_live);
void hearing_close(struct hearing *hearing);

/* The same for the account of a whole attempt. That is then its period, and it has its lives. */
struct ending hearing_open_attempt(struct hearing *hearing, const struct recording *recording,
                                   int64_t now_ms);

/* Adds the findings of a period, and ranks them. */
void hearing_find(struct hearing *hearing, struct period period);

/* tracing.c */

/* Whether the devices have more of the period than any loss outside them. */
bool devices_are_the_limit(const struct hearing *hearing);
int64_t trace_length_ms(const struct hearing *hearing);

/* {ms, lost_ms}: how long the job was traced, and by how much that slowed it. Null if it never was. */
json_t *tracing_to_json(const struct hearing *hearing);

/* verdict.c */

void verdict_on_health(struct hearing *hearing);
char *verdict_on_run(struct hearing *hearing, const struct ending *ending);

/* attempt.c */

/* It changes the moments and the findings, so it comes last. */
json_t *attempt_to_json(struct hearing *hearing, const struct ending *ending, const json_t *run);
