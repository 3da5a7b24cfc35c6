#include "storage/mirror/mirror.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/model/location.h"
#include "storage/database/data_dir.h"
#include "storage/files/allow_list.h"
#include "storage/files/archive.h"
#include "storage/files/local.h"
#include "storage/mirror/copies.h"

#define SCRATCH_FOLDER "mirroring"

enum {
    URGENT_MS = 1000,
    USUAL_MS = 30000,
    USUAL_BYTES_PER_MS = 100, /* on average, which spaces the copies of a large database */
    RESTS_PER_COPY = 3,       /* even urgent copies take no more than a quarter of the time */
    LONGEST_BACKOFF_MS = 300000,
    LAST_COPY_MS = 5000, /* a JobSet does not restart until its sidecar has gone */
    MOST_LEFT_OVER = 10,
    TICK_MS = 5,
};

const char *const mirror_state_names[] = {"ok", "incomplete", "failing"};

struct mirror {
    struct copies copies;
    char life[TRACE_ID_SIZE];
    pthread_t thread;
    bool has_thread;
    int64_t rows_written, signed_number; /* the writer's */
    _Atomic int64_t committed_number;

    /* The thread's, but mirror_restore()'s between is_gathered and is_started. */
    struct gathering gathering;
    struct error gathering_failure;
    json_t *superseded; /* names, oldest first, to remove once a newer copy is there */

    /* The thread's. */
    char *latest; /* the name of this life's last good copy, or NULL */
    int64_t number, backoff_ms, urgent_due_ms, usual_due_ms;

    atomic_bool is_gathered, is_incomplete, is_failing, is_done;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t wake;
    bool is_started, is_ending, has_changes, is_urgent;
};

int mirror_new(const char *location, struct files *files, const char *data_dir, struct mirror **out,
               struct error *error)
{
    char *resolved;

    if (location_resolve(location, &resolved, error) < 0)
        return -1;

    struct mirror *mirror = *out = NEW(struct mirror);
    AUTO_FREE char *scratch = text_format("%s/" SCRATCH_FOLDER, data_dir);

    trace_make_id(mirror->life, clock_wall_ms());
    mirror->copies =
        (struct copies){files, resolved, text_copy(data_dir), text_format("%s/%s", scratch, mirror->life)};
    mirror->gathering.held = json_array();
    mirror->gathering.unread = json_object();
    mirror->superseded = json_array();
    pthread_mutex_init(&mirror->lock, NULL);
    pthread_cond_init(&mirror->wake, NULL);
    if (!files_can_read(files, resolved))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "a bucket needs --gcs, such as --gcs metadata or --gcs gcloud");
    if (location_within(resolved, scratch))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "%s is pathprof's own; choose a place outside the data folder", scratch);
    if (location_within(resolved, data_dir))
        log_warning("the mirror %s is in the data folder, and will be lost with it", resolved);
    archive_remove(scratch);
    return 0;
}

static int remove_superseded(struct mirror *mirror, struct error *error)
{
    for (size_t count; (count = json_array_size(mirror->superseded)) > 0;) {
        const char *name = json_string_value(json_array_get(mirror->superseded, count - 1));

        if (files_remove(mirror->copies.files, mirror->copies.location, name, error) < 0)
            return FAIL_IN(error, "cannot remove %s", name);
        json_array_remove(mirror->superseded, count - 1);
    }
    return 0;
}

/* A copy that failed may have arrived all the same, so its number is not used again. A place that lets
 * nothing be removed gets only the urgent ones, lest it fill up. */
static int write_copy(struct mirror *mirror, bool is_urgent, int64_t *bytes, struct error *error)
{
    const int64_t committed = mirror->committed_number;

    mirror->number = MAX(committed, mirror->number + 1);

    AUTO_FREE char *name = copy_name(mirror->life, mirror->number);

    if (!is_urgent && mirror->latest && json_array_size(mirror->superseded) >= MOST_LEFT_OVER &&
        remove_superseded(mirror, error) < 0)
        return -1;
    if (copies_add(&mirror->copies, name, bytes, error) < 0)
        return -1;
    if (mirror->latest)
        json_array_append_new(mirror->superseded, json_string(mirror->latest));
    text_replace(&mirror->latest, name);
    return remove_superseded(mirror, error);
}

static void note_outcome(struct mirror *mirror, const struct error *failure)
{
    AUTO_FREE char *context =
        text_format("the mirror %s cannot be kept up, and will be tried again", mirror->copies.location);

    if (failure && !mirror->is_failing)
        log_failure(LOG_LEVEL_WARNING, context, failure);
    if (!failure && mirror->is_failing)
        log_info("the mirror %s is up to date again", mirror->copies.location);
    mirror->is_failing = failure;
}

static void copy_now(struct mirror *mirror, bool is_urgent)
{
    const int64_t began_ms = clock_now_ms();
    int64_t bytes = 0;
    struct error error;
    const bool failed = write_copy(mirror, is_urgent, &bytes, &error) < 0;
    const int64_t now_ms = clock_now_ms();
    /* The time of a failure is mostly waiting, which costs nothing. */
    const int64_t rest_ms = failed ? 0 : RESTS_PER_COPY * (now_ms - began_ms);

    note_outcome(mirror, failed ? &error : NULL);
    mirror->backoff_ms = failed ? MIN(MAX(2 * mirror->backoff_ms, URGENT_MS), LONGEST_BACKOFF_MS) : 0;
    mirror->urgent_due_ms = now_ms + MAX(URGENT_MS, MIN(rest_ms, bytes / USUAL_BYTES_PER_MS));
    mirror->usual_due_ms = now_ms + MAX(failed ? mirror->backoff_ms : USUAL_MS, bytes / USUAL_BYTES_PER_MS);
    if (bytes >= MEMORY_TRIM_BYTES)
        memory_trim();
}

/* With the lock held. */
static void wait_for_turn(struct mirror *mirror)
{
    while (!mirror->is_ending) {
        const int64_t due_ms = mirror->is_urgent ? mirror->urgent_due_ms : mirror->usual_due_ms;
        const struct timespec due = {due_ms / SECOND_MS, due_ms % SECOND_MS * 1000000};

        if (!mirror->is_started || !mirror->has_changes)
            pthread_cond_wait(&mirror->wake, &mirror->lock);
        else if (clock_now_ms() < due_ms)
            pthread_cond_clockwait(&mirror->wake, &mirror->lock, CLOCK_MONOTONIC, &due);
        else
            return;
    }
}

static void keep_up(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->lock);
    for (bool is_last = false; !is_last;) {
        wait_for_turn(mirror);
        if (!mirror->is_started || !mirror->has_changes)
            break;

        const bool is_urgent = mirror->is_urgent;

        is_last = mirror->is_ending;
        mirror->has_changes = mirror->is_urgent = false;
        pthread_mutex_unlock(&mirror->lock);
        copy_now(mirror, is_urgent || is_last);
        pthread_mutex_lock(&mirror->lock);
        mirror->has_changes |= mirror->is_failing;
    }
    pthread_mutex_unlock(&mirror->lock);
}

static void *run(void *context)
{
    struct mirror *mirror = context;
    struct error error;

    if (!location_in_bucket(mirror->copies.location))
        local_remove_parts(mirror->copies.location, &error);
    if (copies_gather(&mirror->copies, &mirror->gathering, &error) < 0)
        mirror->gathering_failure = error;
    memory_trim();
    mirror->is_gathered = true;
    keep_up(mirror);
    archive_remove(mirror->copies.scratch);
    mirror->is_done = true;
    return NULL;
}

static int read_own_holdings(struct mirror *mirror, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/" DATABASE_FILE, mirror->copies.data_dir);
    AUTO_STORE struct store *store = NULL;

    if (!local_exists(path))
        return 0;
    return store_open(path, STORE_WRITER, &store, error) < 0
               ? -1
               : holdings_read(store, &mirror->gathering.own, error);
}

static int adopt_gathered(struct mirror *mirror, struct error *error)
{
    const struct gathering *gathering = &mirror->gathering;
    AUTO_FREE char *path = text_format("%s/" GATHERED_FILE, mirror->copies.scratch);
    AUTO_FREE char *replaced = NULL;

    *error = mirror->gathering_failure;
    if (error->code ||
        (gathering->merged && backup_restore(mirror->copies.data_dir, path, &replaced, error) < 0))
        return -1;
    if (gathering->merged)
        log_info("took the records from the mirror %s%s%s", mirror->copies.location,
                 replaced ? ", and added those of the database that is now in " : "",
                 replaced ? replaced : "");
    FOREACH_MEMBER(name, why, gathering->unread) {
        log_warning("the mirror's copy %s/%s cannot be read, and is left as it is: %s",
                    mirror->copies.location, name, json_string_value(why));
        mirror->is_incomplete = true;
    }
    json_array_extend(mirror->superseded, gathering->held);
    return 0;
}

int mirror_restore(struct mirror *mirror, int64_t timeout_ms, bool (*is_called_off)(void),
                   struct error *error)
{
    const int64_t deadline_ms = clock_now_ms() + timeout_ms;
    struct error trouble;

    if (read_own_holdings(mirror, error) < 0)
        return -1;

    const int result = pthread_create(&mirror->thread, NULL, run, mirror);

    if (result != 0)
        return FAIL(error, ERROR_OVERLOADED, "cannot start a thread: %s", strerror(result));
    mirror->has_thread = true;
    while (!mirror->is_gathered && clock_now_ms() < deadline_ms && !is_called_off())
        clock_sleep_ms(TICK_MS);
    error_set(&trouble, ERROR_TIMEOUT, "it was not read in time");
    error_hint(&trouble, "Check the network, or raise --mirror-timeout-ms.");
    if (mirror->is_gathered && adopt_gathered(mirror, &trouble) == 0)
        return 0;

    AUTO_FREE char *context =
        text_format("starting without the mirror %s, whose records stay there for the next start",
                    mirror->copies.location);

    mirror->gathering.is_given_up = mirror->is_incomplete = true;
    log_failure(LOG_LEVEL_WARNING, context, &trouble);
    return 0;
}

/* A backup so says which copies are older than it, and a service that starts from it takes the others. */
void mirror_sign(struct mirror *mirror, struct store *store)
{
    if (mirror && (!mirror->committed_number || mirror->rows_written != store_rows_written(store)))
        holdings_put(store, mirror->life, ++mirror->signed_number, NULL);
}

static void raise_flag(struct mirror *mirror, bool *flag)
{
    pthread_mutex_lock(&mirror->lock);
    if (!*flag)
        pthread_cond_signal(&mirror->wake);
    *flag = true;
    pthread_mutex_unlock(&mirror->lock);
}

void mirror_note_commit(struct mirror *mirror, const struct store *store, bool is_urgent)
{
    if (!mirror || mirror->rows_written == store_rows_written(store))
        return;
    mirror->rows_written = store_rows_written(store);
    mirror->committed_number = mirror->signed_number;
    if (is_urgent)
        raise_flag(mirror, &mirror->is_urgent);
    raise_flag(mirror, &mirror->has_changes);
}

void mirror_start(struct mirror *mirror)
{
    if (mirror)
        raise_flag(mirror, &mirror->is_started);
}

enum mirror_state mirror_state(const struct mirror *mirror)
{
    return !mirror                 ? MIRROR_OK
           : mirror->is_failing    ? MIRROR_FAILING
           : mirror->is_incomplete ? MIRROR_INCOMPLETE
                                   : MIRROR_OK;
}

bool mirror_finish(struct mirror *mirror)
{
    const int64_t deadline_ms = clock_now_ms() + LAST_COPY_MS;

    if (!mirror || !mirror->has_thread)
        return true;
    raise_flag(mirror, &mirror->is_ending);
    while (!mirror->is_done && clock_now_ms() < deadline_ms)
        clock_sleep_ms(TICK_MS);
    if (mirror->is_done)
        return pthread_join(mirror->thread, NULL) == 0;
    log_warning("the mirror %s is too slow to wait for, and may lack the latest records",
                mirror->copies.location);
    pthread_detach(mirror->thread);
    return false;
}

void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    pthread_cond_destroy(&mirror->wake);
    pthread_mutex_destroy(&mirror->lock);
    json_decref(mirror->gathering.own);
    json_decref(mirror->gathering.held);
    json_decref(mirror->gathering.unread);
    json_decref(mirror->superseded);
    free(mirror->latest);
    free(mirror->copies.location);
    free(mirror->copies.data_dir);
    free(mirror->copies.scratch);
    free(mirror);
}
