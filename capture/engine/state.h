/* The engine's state. Only the files of this folder may include this. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "capture/engine/live.h"
#include "core/base/clock.h"
#include "core/base/pool.h"

/* What is being done for a trace; lifecycle.c tells the whole story. */
enum phase {
    PHASE_WAITING,   /* for its turn, then for "running" to be on disk */
    PHASE_PREPARING, /* a worker readies the location */
    PHASE_CAPTURING, /* the driver has it */
    PHASE_LOCATING,  /* a worker finds the files */
    PHASE_READING,   /* and has them read */
    PHASE_OVER,      /* only its ending has yet to get to the disk */
};

/* How far a trace's row has got. */
enum row {
    ROW_MISSING,
    ROW_UNCOMMITTED,
    ROW_ON_DISK,
    ROW_FINAL, /* its ending is on disk, and was announced */
};

/* What the next commit has to write of a trace. */
struct unwritten {
    bool listed; /* among the engine's */
    bool whole;  /* else only the parts */
    struct progress parts;
};

struct live_trace {
    struct trace *trace;
    struct engine *engine;
    struct schedule *schedule; /* NULL for a trace that needs no target */
    const struct driver *driver;
    enum phase phase;
    enum order order;
    enum row row;
    struct unwritten changes;
    struct task *task; /* while a worker has something of it */
    struct timer deadline, next_look;
    int64_t due_ms, began_ms, stopped_ms; /* monotonic */
    bool held_up;                         /* it was due while the target was not ready */
    bool job_started;                     /* some host has begun to trace */
    bool finished_early;                  /* a caller would not wait for the last hosts */
    int64_t arrived_bytes, incoming_bytes;
    struct earlier_folders earlier;
    json_t *digest;
    TAILQ_ENTRY(live_trace) in_schedule, in_changes;
    UT_hash_handle hh;
};

TAILQ_HEAD(live_list, live_trace);

struct schedule {
    const char *name;
    struct engine *engine;
    const struct driver *driver;
    void *target;
    bool job_writes;
    char run[TRACE_ID_SIZE];
    struct live_list waiting; /* by due time */
    struct live_trace *active;
    size_t trace_count; /* of all that point here */
    int64_t draining_until_ms;
    struct timer wake;
    struct error last_error;
};

/* Where one round of pruning stands. A round passes over the traces whose files it could not remove. */
struct pruning {
    struct removal *removal; /* the one under way, or NULL */
    int64_t records_position, files_position;
    int64_t stuck_records, stuck_bytes;
    size_t hung_removals;
};

struct engine {
    struct engine_config config;
    struct verifier verifier;
    struct loop *loop;
    struct pool *pool;
    struct store *store;
    pthread_t thread;
    bool has_thread, leaving, winding_down;
    int64_t booted_ms, booted_wall_ms;

    struct live_trace *live; /* by id */
    struct live_list changed;
    size_t unfinished_rows;                /* live traces whose ending is not on disk */
    int64_t arrived_bytes, incoming_bytes; /* of those, which the database's totals leave out */
    size_t work_count;                     /* given to the pool, and not yet back */
    struct pruning pruning;
    struct {
        struct time_text stamp;
        int64_t uses;
    } last_session;
    struct statistics statistics;
    void (*on_release)(void *context, const struct trace *trace, int64_t held_ms);
    void *on_release_context;
    void (*on_digest)(void *context, const struct trace *trace, const json_t *digest);
    void *on_digest_context;

    bool mirror_soon;

    struct calls after_commit;
    struct error commit_failure;
    struct timer retry, housekeeping, grace;

    /* Read by other threads. */
    atomic_uint_fast64_t version;
    atomic_bool ready, down;
};

static inline bool live_has_ended(const struct live_trace *live)
{
    return trace_state_ended(live->trace->state);
}

/* Never one of the job's own, which are the job's business and go on without us. */
static inline bool live_has_profiler(const struct live_trace *live)
{
    return live->schedule && live->schedule->active == live;
}

/* Below engine.c, each file calls only those that follow it here. The exception is schedule.c, which begins
 * the next trace when lifecycle.c has released the last. */

/* commit.c */

bool commit_is_due(const struct engine *engine);
void commit_changes(struct engine *engine);
void live_free(struct live_trace *live);

/* lifecycle.c: moves a trace along. */

void lifecycle_begin(struct live_trace *live);
void lifecycle_prepare(struct live_trace *live);
void lifecycle_resume(struct live_trace *live, int64_t remaining_ms);
void lifecycle_verify(struct live_trace *live);
void lifecycle_stop(struct live_trace *live);
void lifecycle_finish(struct live_trace *live);
void lifecycle_cancel(struct live_trace *live);
void lifecycle_fail(struct live_trace *live, const struct error *error);

/* schedule.c */

void schedule_add(struct schedule *schedule, struct live_trace *live, int64_t due_ms);
void schedule_stop_waiting(struct schedule *schedule, struct live_trace *live);

/* Takes the trace out of those that wait, or off the profiler. */
void schedule_release(struct schedule *schedule, struct live_trace *live);

/* The trace that one due now would have to wait for: its id, "" while draining, or NULL if there is none. */
const char *schedule_trace_in_the_way(const struct schedule *schedule);

/* A guess at when the profiler is free. */
int64_t schedule_free_in_ms(const struct schedule *schedule);

/* placement.c */

/* The session that a request names, or NULL. */
const char *placement_session_id(const json_t *request);

/* Gives a trace whose request names none the first name that no record has. With reserve it is used up. */
int placement_name_session(struct engine *engine, struct trace *trace, bool reserve, struct error *error);

/* Readies a trace's location, and may add warnings to it. It blocks. Where the job might pick the folder,
 * earlier gets the ones that are there now. A folder that is in use is ERROR_NAME_TAKEN. */
int placement_prepare(const struct verifier *verifier, struct trace *trace, struct earlier_folders *earlier,
                      struct error *error);

/* retention.c */

/* Prunes, oldest first, until the --keep flags are met. */
void retention_apply(struct engine *engine);

/* The same for --keep-bytes, which costs next to nothing while there is room. */
void retention_make_room(struct engine *engine);

/* Tries again what could not be removed. */
void retention_begin_round(struct engine *engine);

/* Removes the files of a trace that has ended, in the background. */
void retention_discard(struct engine *engine, const struct trace *trace);

/* live.c, invariants.c and services.c */

struct live_trace *live_adopt(struct engine *engine, struct schedule *schedule, struct trace *trace,
                              enum row row);
void live_count_bytes(struct live_trace *live, int64_t arrived, int64_t incoming);
void live_check(const struct live_trace *live);
void histogram_observe(struct histogram *histogram, int64_t duration_ms);
