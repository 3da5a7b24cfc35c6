/* A job's recent incidents. The judge finds a trouble anew each time, and here that becomes one incident,
 * which is known by its cause and counts each repeat once. */
#pragma once

#include "core/model/trace.h"
#include "health/judge/judge.h"

/* An incident is NEW until it has a repeat. Only a state LASTS; one of events is OVER between its repeats.
 * Either can come again, so OVER is never final. */
enum incident_state {
    INCIDENT_NEW,
    INCIDENT_LASTS,
    INCIDENT_OVER,
};

struct incident {
    char id[TRACE_ID_SIZE], trace[TRACE_ID_SIZE];
    enum incident_kind kind;
    enum incident_state state;
    char *cause, *headline, *explanation, *source;
    json_t *hosts, *stacks;    /* the stacks may be NULL */
    int64_t began_ms, last_ms; /* the end of the latest repeat, or so far */
    int64_t lasting_since_ms;  /* when that repeat began */
    double count, lost_ms;
    bool is_state, is_found; /* the latter, by the judgement at hand */
    bool unsaved, archived;
    int64_t saved_ms;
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
    const char *run; /* what tells this job's causes from those of the next */
    struct incident_archive archive;
    struct incident *first;
};

/* Opens, continues and ends incidents by what the judge has found, and saves those that are worth it. */
void incidents_follow(struct incidents *incidents, const struct judgement *judgement, int64_t now_ms);

/* The same for one trouble, without saving. The incident lasts until the next call; it may be NULL. */
struct incident *incidents_take(struct incidents *incidents, const struct trouble *trouble);

/* Saves all that have changed. */
void incidents_save(struct incidents *incidents, int64_t now_ms);

/* Ends those that last, saves, and forgets them all. */
void incidents_close(struct incidents *incidents);
