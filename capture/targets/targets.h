/* Targets: the jobs that can be traced, named by --target or made by their agents. */
#pragma once

#include "capture/engine/schedule.h"
#include "capture/targets/address.h"
#include "core/base/clock.h"
#include "health/job.h"

#define DEFAULT_TARGET "default"

struct target {
    char name[TEXT_NAME_SIZE];
    struct targets *targets;
    struct schedule *schedule;
    int64_t last_seen_ms; /* wall time, or 0 */

    /* One of these two is set. */
    struct address *address;
    struct roster *roster;

    struct job_health *health; /* these two with a roster */
    struct chronicle *chronicle;
    uint64_t incident_counts[INCIDENT_KIND_COUNT];
    char probe[TRACE_ID_SIZE]; /* the trace of the latest diagnosis */
    struct capture *capture;   /* with an address: the one under way, or NULL */
    UT_hash_handle hh;
};

/* Whoever acts on a job's step times. */
struct step_watcher {
    bool (*watches)(void *context, const struct target *target);

    /* The target's job has been judged anew. */
    void (*observe)(void *context, struct target *target);
    void *context;
};

struct targets {
    struct engine *engine;
    struct notifier *notifier; /* or NULL; any thread may read this one */
    struct target *first;
    struct step_watcher watcher;
    struct own_host *own_hosts; /* of the jobs' own traces, by alias */
    int64_t complained_ms;      /* when the log last said that there is no room for another */
    bool incidents_uncommitted;
    bool is_thinning, is_thinning_spoilt; /* the latter, once facts have been written anew meanwhile */
    struct timer thinning_timer;
    int64_t wall_offset_ms;
};

#define FOREACH_TARGET(item, targets) MAP_FOREACH(item, (targets)->first)

/* Adds those of --target. */
int targets_configure(struct targets *targets, struct engine *engine, struct error *error);

/* The wall time, as it has gone by since the service started. It never goes back. */
static inline int64_t targets_now_ms(const struct targets *targets)
{
    return clock_now_ms() + targets->wall_offset_ms;
}

/* Takes up the traces and the agents of the last process. */
int targets_recover(struct targets *targets, struct error *error);

/* After engine_halt(). */
void targets_clear(struct targets *targets);

struct target *targets_find(const struct targets *targets, const char *name);

/* The same, but it fails if there is none. */
int targets_get(const struct targets *targets, const char *name, struct target **out, struct error *error);

/* The target that a request means; name is NULL if it doesn't say. That is the only target, else `default`
 * if it is connected, else the only one that is. A caller who can wait for `default` gets it even so. */
int targets_choose(const struct targets *targets, const char *name, bool can_wait, struct target **out,
                   struct error *error);

/* Forgets a target that is disconnected. */
int targets_forget(struct targets *targets, const char *name, struct error *error);

json_t *targets_to_json(const struct targets *targets);

/* With details it has all that the target's health knows. */
json_t *target_to_json(const struct target *target, bool details);

/* For this room. The address may be NULL, and is the target's from then on. */
struct target *target_new(struct targets *targets, const char *name, const struct driver *driver,
                          struct address *address);
void target_free(struct target *target);

/* One whose job is still starting is not. */
bool target_is_disconnected(const struct target *target);
