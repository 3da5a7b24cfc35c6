/* The history, in SQLite. A store is one connection, used by one thread at a time. There is one
 * writer: its writes gather in a transaction, which its own reads see, until store_commit(). That
 * also reports their failure, so a write may be given NULL for its error. */
#pragma once

#include <stdbool.h>

#include "core/model/trace.h"

struct store;

enum store_role {
    STORE_WRITER,
    STORE_READER,
    STORE_ORIGINAL, /* checked whole and only copied, so it may be read-only or of an earlier release */
};

#define STORE_IN_MEMORY ":memory:" /* in place of a path */
#define AUTO_STORE AUTO(store_release)

/* A writer creates or migrates the database, so open it first. */
int store_open(const char *path, enum store_role role, struct store **out, struct error *error);
void store_free(struct store *store);
void store_release(struct store **store);

bool store_has_writes(const struct store *store);

/* Whether SQLite has found the file corrupt. Any thread may ask. */
bool store_is_damaged(const struct store *store);

/* Brings the records in line with where the data folder is now; see data_dir.h. It is a write. */
int store_follow_data_dir(struct store *store, const char *data_dir, struct error *error);

/* Puts the writes on disk. If this or any one of them failed, none of them happened. */
int store_commit(struct store *store, struct error *error);

/* Traces. An alias serves as well as the id. Looking up one that is not there fails with ERROR_NOT_FOUND. */

/* key is an idempotency key, or NULL. */
int store_trace_insert(struct store *store, const struct trace *trace, const char *key, struct error *error);
int store_trace_update(struct store *store, const struct trace *trace, struct error *error);

/* Some hosts and files of a live trace, as they are now. */
struct progress {
    const struct host **hosts;
    const struct file **files;
    size_t host_count, file_count;
};

/* Stores only those, at a cost that does not grow with the rest of the trace. */
int store_trace_progress(struct store *store, const char *id, const struct progress *progress,
                         struct error *error);

int store_trace_delete(struct store *store, const char *id, struct error *error);
int store_trace_get(struct store *store, const char *id, struct trace **out, struct error *error);

/* 1 if there is such a trace, or 0. */
int store_trace_exists(struct store *store, const char *id, struct error *error);

/* The trace's document as text, which unless it is live needs no parsing. */
struct trace_text {
    char id[TRACE_ID_SIZE];
    enum trace_state state;
    char *text; /* to free() */
};

int store_trace_text(struct store *store, const char *id, struct trace_text *out, struct error *error);

/* 1 and the newest trace made with this key since then, or 0. */
int store_trace_by_key(struct store *store, const char *key, int64_t since_ms, struct trace **out,
                       struct error *error);

/* 1 and the id of a trace at this location, or 0. */
int store_trace_at(struct store *store, const char *location, char id[TRACE_ID_SIZE], struct error *error);

/* The ids of the traces that have not ended, oldest first. */
int store_live_ids(struct store *store, json_t **out, struct error *error);

int store_digest_put(struct store *store, const char *id, const json_t *digest, struct error *error);

/* 1 and the digest, or 0. */
int store_digest_get(struct store *store, const char *id, json_t **out, struct error *error);

/* Pages of history. */

struct history_filter {
    const char *state, *target, *source; /* NULL matches all */
    const char *label;                   /* likewise; KEY:VALUE */
    int64_t cursor;                      /* 0 for the newest */
    size_t limit;
    const char *words; /* a JSON array of texts that its id, target, name or labels must hold; or NULL */
};

/* Documents, newest first, and the cursor of the next page or 0. */
int store_history(struct store *store, const struct history_filter *filter, json_t **documents,
                  int64_t *next_cursor, struct error *error);

/* Retention. */

/* The bytes are those of the files that pathprof wrote for traces that have ended. */
struct store_totals {
    int64_t traces, stored_bytes;
};

int store_totals(struct store *store, struct store_totals *out, struct error *error);

/* 1 and the oldest ended trace, or the oldest one with files of ours on disk; else 0. Traces up to
 * *position are passed over, and it gets that of the one found. The first position is 0. */
int store_oldest_ended(struct store *store, bool with_files, int64_t *position, struct trace **out,
                       struct error *error);

/* Marks: named numbers that expire, for what must be remembered across a restart for a while. */

int store_mark_put(struct store *store, const char *name, int64_t value, int64_t lifetime_ms,
                   struct error *error);

/* 1 and the value, or 0. */
int store_mark_get(struct store *store, const char *name, int64_t *value, struct error *error);

/* The marks named GROUP/NAME, as {NAME: value}. */
int store_marks(struct store *store, const char *group, json_t **out, struct error *error);
int store_marks_expire(struct store *store, struct error *error);

/* Rules, as documents with a "name". */

int store_rule_put(struct store *store, const json_t *rule, struct error *error);
int store_rule_delete(struct store *store, const char *name, struct error *error);
int store_rules(struct store *store, json_t **out, struct error *error);

/* Incidents, as their documents. Of the newest 10,000, up to 1,000 are kept for each target. */

/* Adds it, or replaces the one with its id. A new one pushes out those that are too many. */
int store_incident_put(struct store *store, const char *cause, const json_t *incident, bool is_new,
                       struct error *error);
int store_incident_get(struct store *store, const char *id, json_t **out, struct error *error);

/* 1 and the one with this cause, or 0. */
int store_incident_by_cause(struct store *store, const char *target, const char *cause, json_t **out,
                            struct error *error);

/* [[cause, document]] of those whose cause begins with that attempt's id. */
int store_incidents_of_attempt(struct store *store, const char *target, const char *attempt, json_t **out,
                               struct error *error);

struct incident_filter {
    const char *target, *kind; /* NULL matches all */
    int64_t cursor;            /* 0 for the newest */
    size_t limit;
};

/* As store_history(). */
int store_incidents(struct store *store, const struct incident_filter *filter, json_t **documents,
                    int64_t *next_cursor, struct error *error);

/* Ends each one that lasts though it is of no live attempt, at the time when it was last written. */
int store_incidents_end_strays(struct store *store, struct error *error);

/* Drops those that ended over 90 days ago. */
int store_incidents_expire(struct store *store, struct error *error);

/* The outbox: documents that wait for a webhook, in order. They are kept for a week. */

#define MOST_NOTIFICATIONS 1000 /* for each webhook */

/* Returns how many of the webhook's oldest it pushed out, or -1. */
int store_notification_add(struct store *store, const char *webhook, const json_t *document,
                           struct error *error);

/* 1 and the oldest, or 0. */
int store_notification_next(struct store *store, const char *webhook, char id[TRACE_ID_SIZE], json_t **out,
                            struct error *error);
int store_notification_delete(struct store *store, const char *id, struct error *error);
int store_notifications_expire(struct store *store, struct error *error);

/* Putting databases together, for the mirror. */

/* Opens a copy from elsewhere, once it has passed a backup's checks, and brings its schema up to date. */
int store_open_copy(const char *path, struct store **out, struct error *error);

/* Adds all the records of such a copy, which replace those of the same id, or else none. It commits. */
int store_merge(struct store *store, const char *newer_path, struct error *error);

/* How many rows this connection has written. A commit that changes nothing leaves it as it is. */
int64_t store_rows_written(const struct store *store);
