/* How a job is, and why. Its hosts' records go in, and verdicts and incidents come out. One thread uses a
 * job, and it knows the time only from core/base/clock.h.
 *
 * Each question has a file: slow_steps.c, straggler.c, stall.c, recompile.c, leak.c and crash.c, and
 * verdict.c puts their answers in order. Nothing that one host reports costs more in a larger job. */
#pragma once

#include "health/incident.h"
#include "health/stacks.h"

struct job_health;
struct host_health;

enum health {
    HEALTH_UNKNOWN,
    HEALTH_OK,
    HEALTH_SLOW,
    HEALTH_STALLED,
    HEALTH_COUNT
};

extern const char *const health_names[HEALTH_COUNT];

/* What a job's health needs of its owner. The answers come through job_on_stacks() and host_on_arrays(). */
struct job_owner {
    const char *target;
    int64_t stall_after_ms;
    struct incident_archive archive;
    void (*ask_stacks)(void *context);
    void (*ask_arrays)(void *context, const char *agent);
    void *context;
};

struct job_health *job_health_new(const struct job_owner *owner);

/* It saves nothing more, and the hosts go with it. */
void job_health_free(struct job_health *job);

enum recorder {
    RECORDER_OFF,
    RECORDER_ON,
};

struct newcomer {
    const char *agent, *run, *host;
    int64_t index; /* -1 for a process that does not step together with others */
    bool pathways;
};

struct host_health *job_join(struct job_health *job, const struct newcomer *newcomer);

enum departure {
    DEPARTURE_ANNOUNCED,
    DEPARTURE_HUNG_UP,
    DEPARTURE_SILENT,
};

/* Frees the host. */
void host_depart(struct host_health *host, enum departure departure);

/* Its connection has closed. It is back with its next message, or else departs. */
void host_on_hang_up(struct host_health *host);

void host_on_poll(struct host_health *host, enum recorder recorder, int64_t index);
void host_on_record(struct host_health *host, const struct record *record);

/* The step times of a poll, and the median of the latest. Give those of one host only. */
void host_on_step_times(struct host_health *host, const json_t *steps_ms, double current_ms);

/* Whether its next record should come soon, because its pace is new or in doubt. */
bool host_is_watched(const struct host_health *host);

/* The agent of the host that has the most memory in use, or NULL. */
const char *job_fullest_agent(const struct job_health *job);

enum job_tracing {
    JOB_UNTRACED,
    JOB_TRACED,
    JOB_ENDING_TRACE,
};

/* Call this every second. */
void job_review(struct job_health *job, enum job_tracing tracing);

/* Saves the incidents that have changed, or of those only the ones that were never saved. */
void job_save(struct job_health *job);
void job_save_new(struct job_health *job);

/* What was saved has been lost, so the next job_save() saves all. */
void job_unsave(struct job_health *job);

/* To be filled and given to job_on_stacks(). */
struct stacks *job_begin_stacks(const struct job_health *job);
void job_on_stacks(struct job_health *job, struct stacks *stacks);

/* Returns the public document. */
json_t *host_on_arrays(struct host_health *host, const struct arrays *arrays);

/* A rule has taken a trace because steps took step_ms. Returns the id of the incident that is about them. */
const char *job_link_trace(struct job_health *job, const char *trace, double step_ms, double usual_ms);

/* In these, job may be NULL, for a target without agents. */

enum health job_health(const struct job_health *job);

/* -1 if no host is there, or none has made a step. */
double job_seconds_since_step(const struct job_health *job);

/* Adds health and verdict to a target's document, and with details all else that is known. */
void job_describe(const struct job_health *job, bool details, json_t *target);
