/* The incidents of a job's attempt. The judge finds its troubles anew each time, and here each becomes one
 * incident. A crash, a stall and a slowdown are one each time that they come. Pauses and compilations with
 * one cause are the repeats of one. */
#pragma once

#include "core/model/trace.h"
#include "health/judge/judge.h"

/* A move from LASTS is told as "ended", and any other as "opened". A crash goes from NEW to OVER at once.
 * OVER goes back to LASTS when repeats come again, or when a state only seemed to have ended. */
enum incident_state {
    INCIDENT_NEW,
    INCIDENT_LASTS,
    INCIDENT_OVER,
    INCIDENT_STATE_COUNT,
};

struct incident {
    char id[TRACE_ID_SIZE], trace[TRACE_ID_SIZE];
    enum incident_kind kind;
    enum incident_state state, saved_state, told_from;
    char *cause, *headline, *explanation, *source;
    json_t *hosts, *repeats, *stacks; /* the stacks may be NULL */
    int64_t began_ms, last_ms;        /* the end of the latest repeat, or so far */
    int64_t count;
    double lost_ms;
    bool is_state, is_found; /* the latter, by the judgement at hand */
    bool is_unsaved, is_archived;
    int64_t saved_ms, told_ms;
    UT_hash_handle hh;
};

/* Where a job's incidents are kept for good. */
struct incident_archive {
    /* The event is "opened", "ended", or NULL if it has only changed. is_new is true once for each. */
    void (*save)(void *context, const char *cause, json_t *document, const char *event, bool is_new);

    /* The document of the incident with this cause, or NULL. */
    json_t *(*recall)(void *context, const char *cause);
    void *context;
};

struct incidents {
    const char *target;
    const char *attempt; /* each cause begins with it */
    char run[TRACE_ID_SIZE];
    struct incident_archive archive;
    struct incident *first;
};

/* Opens, continues and ends incidents by what the judge has found, and saves those that are worth it. */
void incidents_follow(struct incidents *incidents, const struct judgement *judgement, int64_t now_ms);

/* The same for one trouble, without saving. The incident lasts until the next call; it may be NULL. */
struct incident *incidents_take(struct incidents *incidents, const struct trouble *trouble);

/* Goes on with one that is stored. */
struct incident *incidents_take_up(struct incidents *incidents, const char *cause, const json_t *document);

/* Saves all that have changed. */
void incidents_save(struct incidents *incidents, int64_t now_ms);

/* Ends those that last, saves, and forgets them all. */
void incidents_close(struct incidents *incidents);

/* Only forgets them. */
void incidents_clear(struct incidents *incidents);
