/* Runs, their attempts, and the facts of those. The id of any attempt serves as its run's. */
#pragma once

#include "core/base/buffer.h"
#include "storage/database/store.h"

/* How much is kept of an attempt's facts. */
enum keeping {
    KEPT_LIVE,
    KEPT_ENDED, /* all, as they came */
    KEPT_PACKED,
    KEPT_COARSE,
    KEPT_DROPPED,
};

/* Each adds its document, or replaces the one with that id. Of the runs, the newest 100,000 are kept. */
int store_run_put(struct store *store, const json_t *run, struct error *error);
int store_attempt_put(struct store *store, const char *run, const json_t *attempt, enum keeping stage,
                      struct error *error);

/* Fails with ERROR_NOT_FOUND. */
int store_run_get(struct store *store, const char *id, json_t **out, struct error *error);

/* With its attempts and their facts. */
int store_run_delete(struct store *store, const char *id, struct error *error);

/* As store_history(). The target may be NULL. */
int store_runs(struct store *store, const char *target, int64_t cursor, size_t limit, json_t **documents,
               int64_t *next_cursor, struct error *error);

/* 1 and the id of the target's newest run other than that one, or 0. */
int store_last_run(struct store *store, const char *target, const char *other_than, char id[TRACE_ID_SIZE],
                   struct error *error);

/* A run's attempts, oldest first: all their documents, the last, or the ids of those that have facts. */
int store_attempts(struct store *store, const char *run, json_t **out, struct error *error);
int store_last_attempt(struct store *store, const char *run, json_t **out, struct error *error);
int store_recorded_attempts(struct store *store, const char *run, json_t **out, struct error *error);

/* The newest 100 of a run's incidents, without their stacks, and of its traces, as {id, started_at,
 * stopped_at}. */
int store_run_incidents(struct store *store, const json_t *run, json_t **out, struct error *error);
int store_run_traces(struct store *store, const json_t *run, json_t **out, struct error *error);

/* [[attempt, run, target]] of those that are live, oldest first. */
int store_live_attempts(struct store *store, json_t **out, struct error *error);

/* 1 and the oldest attempt at that stage, or 0. */
int store_oldest_attempt(struct store *store, enum keeping stage, char id[TRACE_ID_SIZE],
                         struct error *error);

/* Of the facts of all attempts that have been packed. */
int store_facts_bytes(struct store *store, int64_t *bytes, struct error *error);

int store_facts_add(struct store *store, const char *attempt, const char *lines, struct error *error);

/* Gives each piece in turn. `last` gets the serial of the last, or 0. */
int store_facts_read(struct store *store, const char *attempt,
                     void (*take)(void *context, const void *piece, size_t size), void *context,
                     int64_t *last, struct error *error);

/* One piece, or none if it is empty, takes the place of those up to a serial. If no more have come since,
 * an attempt that has ended goes to that stage. */
int store_facts_replace(struct store *store, const char *attempt, int64_t last, const struct buffer *piece,
                        enum keeping stage, struct error *error);
