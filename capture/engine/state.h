/* The engine's state, for the files of capture/. All of it belongs to the engine's thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "capture/engine/engine.h"
#include "capture/metrics.h"
#include "capture/targets/address.h"
#include "capture/targets/drivers/driver.h"
#include "capture/targets/step_times.h"
#include "core/base/clock.h"
#include "core/base/loop.h"
#include "core/base/pool.h"
#include "storage/database/store.h"

/* What is being done for a trace. A trace can end in any phase, and the work still has to finish. */
enum phase {
    PHASE_WAITING,   /* for its turn, then for "running" to be on disk */
    PHASE_PREPARING, /* a worker readies the location */
    PHASE_DRIVING,   /* the driver talks to the job */
    PHASE_VERIFYING, /* a worker reads the files */
    PHASE_OVER,
};

/* A trace, for as long as the engine has anything to do for it. */
struct capture {
    struct trace *trace;
    struct engine *engine;
    struct target *target;
    const struct driver *driver;
    enum phase phase;
    struct session session;
    int64_t due_ms, began_ms, stopped_ms; /* monotonic */
    struct timer deadline;
    bool held_up;           /* it was due while the target was not ready */
    bool job_started;       /* some host has begun to trace */
    int64_t incoming_bytes; /* announced, and not yet on disk */
    struct error first_error;
    json_t *folders_before; /* where the job picks the folder */
    json_t *digest;
    bool durable;  /* some version of it is on disk */
    bool changed;  /* it is in the engine's list of changes */
    bool unsaved;  /* the database's row is out of date */
    bool finished; /* its ending is on disk and was announced */
    TAILQ_ENTRY(capture) in_engine, in_queue, in_changes;
};

TAILQ_HEAD(captures, capture);
TAILQ_HEAD(agents, agent);

struct target {
    char name[TEXT_NAME_SIZE];
    struct engine *engine;
    const struct driver *driver;
    struct address *address; /* NULL for a target that agents made */
    struct captures queue;   /* by due time */
    struct capture *active;
    size_t capture_count; /* of all that point here */
    int64_t draining_until_ms;
    struct timer wake;
    int64_t last_seen_ms; /* wall time */
    struct error last_error;

    struct agents agents; /* by process index */
    char *run;
    int64_t expected_hosts;
    int64_t expires_ms;         /* unless an agent is heard from */
    int64_t gathering_until_ms; /* a trace waits until then for the rest of the hosts to connect */
    int64_t remembered_ms;      /* when its name was last put on disk */
    struct step_times steps;
    TAILQ_ENTRY(target) link;
};

struct engine {
    struct engine_config config;
    struct loop *loop;
    struct pool *pool;
    struct store *store;
    pthread_t thread;
    bool has_thread, leaving, winding_down;
    int64_t booted_ms, booted_wall_ms;

    TAILQ_HEAD(, target) targets;
    size_t target_count;
    struct captures captures, changes;
    void *captures_by_id; /* a tsearch() tree */
    size_t live_counts[TRACE_STATE_COUNT];
    size_t works; /* work that was given to the pool and has not come back */
    TAILQ_HEAD(, rule) rules;
    bool rules_changed, pruning;
    struct {
        struct time_text stamp;
        int64_t uses;
    } last_session;
    struct metrics metrics;

    struct calls after_commit;
    struct error commit_failure;
    struct timer retry, housekeeping, agent_sweep, grace;

    /* Read by other threads. */
    atomic_uint_fast64_t version;
    atomic_bool ready, down;
};

/* Runs work on another thread, then done on the engine's. */
void engine_work(struct engine *engine, callback *work, callback *done, void *context);
