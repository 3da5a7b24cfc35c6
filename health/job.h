/* A job as the service follows it. What its hosts say goes into a recording, the judge reads that, and
 * incidents follow what the judge finds. One thread uses a job. Times are wall times that never go back. */
#pragma once

#include "health/incident.h"
#include "health/stacks/stacks.h"

struct job_health;

/* What a job's health needs of its owner. */
struct job_owner {
    const char *target;
    int64_t stall_after_ms;
    bool is_one_run; /* all of it is to be kept, and a process that starts no backend is no attempt */
    struct incident_archive archive;
    void (*ask_arrays)(void *context, const char *agent); /* the answer comes through job_on_arrays() */
    void (*on_lines)(void *context, const char *lines);   /* those of the recording that are to be kept */
    void (*on_host)(void *context);                       /* the recording has one more */
    void (*on_attempt)(void *context); /* the recording is about to make way for the next */
    void (*on_judgement)(void *context);
    void *context;
};

struct job_health *job_health_new(const struct job_owner *owner, int64_t now_ms);

void job_end_attempt(struct job_health *job, int64_t now_ms);

/* Goes on with a stored attempt, in place of the one that has ended. It takes the recording.
 * Its incidents are [[cause, document]]. */
void job_resume(struct job_health *job, struct recording *recording, const json_t *incidents, int64_t now_ms);

/* The attempt is one of this run. With the `pace` of the attempt before, that is to be the usual one. */
void job_set_run(struct job_health *job, const char *run, const json_t *pace);
const struct recording *job_recording(const struct job_health *job);

/* Lines that can take the place of all that have been kept. */
void job_print(struct job_health *job, struct buffer *out);

/* Whether hosts of a stored attempt may still come back. */
bool job_is_awaited(const struct job_health *job);

/* It saves nothing more. */
void job_health_free(struct job_health *job);

/* What an agent sends of its recording, as docs/recording.md describes. */
struct facts {
    const char *text; /* NULL from an agent that is too old to send any */
    int64_t age_ms, first_name;
    bool more;
};

struct speaker {
    const char *agent, *host;
    bool is_enrolled; /* and not still starting */
    int64_t index;    /* -1 for one that does not step together with others */
    const char *job;  /* or NULL */
};

/* Returns what to tell the agent: {names, chunks, step}. */
json_t *job_hear(struct job_health *job, const struct speaker *speaker, const struct facts *facts,
                 int64_t now_ms);

/* For an agent that has gone, or may have. It need not be known. */
void job_on_absence(struct job_health *job, const char *agent, enum presence_seen presence, int64_t now_ms);

/* Whether the agent is left over from the attempt before. */
bool job_has_outlived(const struct job_health *job, const char *agent);

/* Takes the digest of a trace of the job. */
void job_on_trace(struct job_health *job, const json_t *digest, int64_t now_ms);

/* Call this every second. While a trace is being ended, hosts may be silent for long. */
void job_review(struct job_health *job, bool is_ending_trace, int64_t now_ms);

/* What was saved has been lost, so the next review saves all, and tells again what was told since then. */
void job_unsave(struct job_health *job, int64_t since_ms);

/* The latest. With a job that is NULL, for a target without agents, it knows nothing. */
const struct judgement *job_judgement(const struct job_health *job);

/* Whether its hosts should tell their facts soon, because its pace is new or in doubt. */
bool job_is_watched(const struct job_health *job, int64_t now_ms);

/* The agent of the host whose memory keeps rising, else of the one that has the most in use, or NULL. */
const char *job_fullest_agent(const struct job_health *job);

/* To be filled with what the hosts answer. */
struct stacks *job_begin_stacks(const struct job_health *job);

/* A host's live device arrays. */
struct arrays {
    int64_t bytes, count;
    size_t line_count;
    struct array_line {
        const char *function, *source;
        int64_t bytes, count;
    } lines[64];
};

/* Returns the public document. */
json_t *job_on_arrays(struct job_health *job, const struct speaker *speaker, const struct arrays *arrays,
                      int64_t now_ms);

/* A rule has taken a trace because steps took step_ms. Returns the id of the incident that is about them. */
const char *job_link_trace(struct job_health *job, const char *trace, double step_ms, int64_t now_ms);

/* In these, job may be NULL. */

/* -1 if no host is there, or none has made a step. */
double job_seconds_since_step(const struct job_health *job, int64_t now_ms);

/* Adds health and verdict to a target's document, and with details all else that is known. */
void job_describe(const struct job_health *job, bool details, int64_t now_ms, json_t *target);
