/* A job's recent incidents. Each is known by its cause, so a repeat finds the incident that it belongs to. */
#pragma once

#include "core/base/json.h"
#include "core/base/map.h"
#include "core/model/trace.h"
#include "core/base/words.h"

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

enum {
    INCIDENT_HOSTS = 64
};

/* Times are monotonic. */
struct incident {
    char id[TRACE_ID_SIZE], trace[TRACE_ID_SIZE];
    enum incident_kind kind;
    char *cause, *verdict, *source;
    json_t *hosts;
    bool hosts_are_past;       /* they are those of an earlier run, so the next host takes their place */
    json_t *stacks;            /* or NULL */
    int64_t began_ms, last_ms; /* the end of the latest repeat, or so far */
    int64_t wall_offset_ms;    /* what makes wall times of them */
    int64_t count;
    double lost_ms;
    bool lasting, unsaved, archived;

    /* The hosts of a job suffer most things together, so only one of them counts the repeats. */
    uint64_t counting_host;

    /* The repeats since it was last quiet for unusually long. */
    struct streak {
        int64_t first_ms, first_step, last_step, count; /* the time at which the first one ended */
        double lost_ms;
        double last_gap, steady_gap; /* in steps; the latter is the latest that came twice in a row */
    } streak;
    UT_hash_handle hh;
};

/* Where a job's incidents are kept for good. */
struct incident_archive {
    /* is_new is true once for each incident. */
    void (*save)(void *context, const char *cause, json_t *document, bool is_new);

    /* The document of a recent incident with this cause, or NULL. */
    json_t *(*recall)(void *context, const char *cause);
    void *context;
};

struct incidents {
    const char *target;
    struct incident_archive archive;
    struct incident *first;
};

/* Takes up the incident with this cause, from the archive if need be, or else opens one without a verdict.
 * To make room it may drop one that is not lasting, so keep no pointer to such a one. */
struct incident *incidents_open(struct incidents *incidents, enum incident_kind kind, const char *cause,
                                int64_t began_ms);
struct incident *incidents_find(const struct incidents *incidents, const char *cause);
void incidents_rename(struct incidents *incidents, struct incident *incident, const char *cause);

/* Saves those that have changed. */
void incidents_save(struct incidents *incidents, bool only_new);

/* The job has been restarted, perhaps on other hosts. */
void incidents_note_restart(struct incidents *incidents);

/* Ends those that last, saves, and forgets them all. */
void incidents_close(struct incidents *incidents);

struct repeat {
    uint64_t host;
    int64_t count, step, ended_ms;
    double lost_ms;
};

/* False, with nothing counted, for what another host has told already. */
bool incident_repeat(struct incident *incident, const struct repeat *repeat);

/* The part of the time that its repeats cost, if they are still coming. Else 0. */
double incident_recent_share(const struct incident *incident);

/* "12 times, about every 100 steps, and has cost 9.6 s (53% of the time)" */
struct words incident_describe_repeats(const struct incident *incident);

/* " on w1", " on every host", or "" in a job of one host. */
struct words incident_describe_hosts(const struct incident *incident, size_t job_size);

/* False if it had the host already, or has no room for it. */
bool incident_add_host(struct incident *incident, const char *host);
void incident_explain(struct incident *incident, const char *source, const char *format, ...) PRINTF(3);

/* Takes the document, which may be NULL. */
void incident_set_stacks(struct incident *incident, json_t *stacks);
void incident_end(struct incident *incident, int64_t ended_ms);
