#include "capture/targets/chronicle.h"

#include <sys/param.h>

#include "core/base/clock.h"
#include "health/recording/file.h"
#include "health/runs/runs.h"

enum {
    LEAST_UPDATE_MS = 2000, /* an account is stored again when the attempt has grown by a tenth */
    MOST_UPDATE_MS = 60000,
    PACK_BYTES = 8 << 20,
};

struct chronicle {
    char run[TRACE_ID_SIZE];      /* "" until the attempt has a host, and once the run is forgotten */
    char last_run[TRACE_ID_SIZE]; /* that the attempt may yet turn out to go on with, or "" */
    struct buffer heading;        /* the lines that come before the first host */
    bool is_forgotten, is_uncommitted, is_lost;
    size_t stored_facts, unpacked_bytes;
    int64_t stored_ms;
    bool was_running, had_failed;
    int64_t counted_ms[HEADING_COUNT], total_ms[HEADING_COUNT]; /* of this run, and of all */
};

static struct store *store_of(const struct target *target)
{
    return engine_store(target->targets->engine);
}

/* What a failed commit has lost is written again, whole, once the database works. */
static void check_commit(void *context)
{
    const struct targets *targets = context;

    FOREACH_TARGET(target, targets) {
        if (target->chronicle) {
            target->chronicle->is_lost |=
                target->chronicle->is_uncommitted && engine_commit_failure(targets->engine);
            target->chronicle->is_uncommitted = false;
        }
    }
}

static struct store *store_to_write(struct target *target)
{
    if (!target->chronicle->is_uncommitted)
        engine_after_commit(target->targets->engine, check_commit, target->targets);
    target->chronicle->is_uncommitted = true;
    return store_of(target);
}

static void set_run(struct target *target, const char *run, const json_t *pace)
{
    TEXT_PRINT(target->chronicle->run, "%s", run);
    schedule_set_run(target->schedule, run);
    job_set_run(target->health, run, pace);
}

/* Time can move to another heading, as when steps turn out to be in vain, and a counter cannot go back. */
static void count(struct chronicle *chronicle, const json_t *run, bool is_new)
{
    for (size_t i = 0; i < HEADING_COUNT; i++) {
        const int64_t ms = json_get_integer(json_object_get(run, "time"), heading_keys[i]);

        chronicle->total_ms[i] += is_new ? MAX(ms - chronicle->counted_ms[i], 0) : 0;
        chronicle->counted_ms[i] = is_new ? MAX(ms, chronicle->counted_ms[i]) : ms + chronicle->counted_ms[i];
    }
}

static void count_as_old(struct target *target, const char *id)
{
    json_auto_t *run = NULL;
    struct error ignored;

    if (store_run_get(store_of(target), id, &run, &ignored) == 0)
        count(target->chronicle, run, false);
}

/* Returns whether the attempt goes on with the last run. */
static bool join_last_run(struct target *target, const json_t *attempt)
{
    struct chronicle *chronicle = target->chronicle;
    json_auto_t *last = NULL;
    struct error ignored;

    if (!*chronicle->last_run ||
        store_last_attempt(store_of(target), chronicle->last_run, &last, &ignored) <= 0 ||
        json_get_integer(last, "number") >= RECORDING_MOST_ATTEMPTS / 2 || !run_is_continued(last, attempt))
        return false;
    count_as_old(target, chronicle->last_run);
    set_run(target, chronicle->last_run, json_object_get(json_object_get(last, "attempt"), "pace"));
    *chronicle->last_run = '\0';
    return true;
}

/* Writes go into the next commit, which reports their failure. */
static void store_account(struct target *target, const json_t *attempt, bool is_live)
{
    struct chronicle *chronicle = target->chronicle;
    struct store *store = store_to_write(target);
    const bool has_joined = join_last_run(target, attempt);
    json_auto_t *attempts = NULL;
    struct error ignored;

    store_attempt_put(store, chronicle->run, attempt, is_live ? KEPT_LIVE : KEPT_ENDED, NULL);
    if (has_joined)
        store_run_delete(store, json_get_text(attempt, "id"), NULL);
    if (store_attempts(store, chronicle->run, &attempts, &ignored) < 0 || json_array_size(attempts) == 0)
        return;

    json_auto_t *run = run_join(attempts);

    store_run_put(store, run, NULL);
    count(chronicle, run, true);
}

static bool is_kept(const struct target *target)
{
    return target->chronicle && *target->chronicle->run;
}

static void forget(struct target *target)
{
    store_run_delete(store_to_write(target), target->chronicle->run, NULL);
    *target->chronicle->run = '\0';
    target->chronicle->is_forgotten = true;
    schedule_set_run(target->schedule, "");
}

void chronicle_update(struct target *target)
{
    struct chronicle *chronicle = target->chronicle;

    if (!is_kept(target) || chronicle->is_lost)
        return;

    const struct recording *recording = job_recording(target->health);
    const struct judgement *judgement = job_judgement(target->health);
    const bool is_news =
        judgement->is_running != chronicle->was_running || judgement->has_failed != chronicle->had_failed;

    if (chronicle->stored_facts == recording->fact_count && !is_news)
        return;

    json_auto_t *attempt = judge_attempt(recording, targets_now_ms(target->targets));

    /* All of its processes have turned out to be of other jobs. */
    if (json_get_integer(attempt, "host_count") == 0 && text_equal(chronicle->run, recording->id)) {
        forget(target);
        return;
    }
    store_account(target, attempt, judgement->is_running);
    if (!judgement->is_running)
        thinning_wake(target->targets);
    if (is_news)
        engine_mirror_soon(target->targets->engine);
    chronicle->stored_facts = recording->fact_count;
    chronicle->stored_ms = clock_now_ms();
    chronicle->was_running = judgement->is_running;
    chronicle->had_failed = judgement->has_failed;
}

static void on_judgement(void *context)
{
    struct target *target = context;
    const struct step_watcher *watcher = &target->targets->watcher;
    const struct chronicle *chronicle = target->chronicle;
    const struct judgement *judgement = job_judgement(target->health);
    const int64_t age_ms = targets_now_ms(target->targets) - job_recording(target->health)->began_ms;

    if (!judgement->is_running || !chronicle->was_running || judgement->has_failed != chronicle->had_failed ||
        clock_now_ms() - chronicle->stored_ms >= MAX(LEAST_UPDATE_MS, MIN(age_ms / 10, MOST_UPDATE_MS)))
        chronicle_update(target);
    if (watcher->observe)
        watcher->observe(watcher->context, target);
}

static void on_attempt(void *context)
{
    struct target *target = context;
    struct chronicle *chronicle = target->chronicle;
    struct chronicle next = {.is_uncommitted = chronicle->is_uncommitted};

    chronicle_update(target);
    TEXT_PRINT(next.last_run, "%s", *chronicle->run ? chronicle->run : chronicle->last_run);
    memcpy(next.total_ms, chronicle->total_ms, sizeof next.total_ms);
    buffer_clear(&chronicle->heading);
    *chronicle = next;
}

static void store_lines(struct target *target, const char *lines)
{
    struct chronicle *chronicle = target->chronicle;
    const char *attempt = job_recording(target->health)->id;

    if (chronicle->is_lost)
        return;
    store_facts_add(store_to_write(target), attempt, lines, NULL);
    chronicle->unpacked_bytes += strlen(lines);
    if (chronicle->unpacked_bytes >= PACK_BYTES && thinning_pack(target->targets, attempt))
        chronicle->unpacked_bytes = 0;
}

static void on_lines(void *context, const char *lines)
{
    struct target *target = context;
    struct chronicle *chronicle = target->chronicle;
    const struct engine_config *config = engine_config(target->targets->engine);

    if (config->record)
        config->record(config->recorder, lines);
    else if (is_kept(target))
        store_lines(target, lines);
    else if (!chronicle->is_forgotten)
        buffer_print(&chronicle->heading, "%s", lines);
}

/* An attempt is stored from its first host on, with an account, so that its facts are never without one. */
static void on_host(void *context)
{
    struct target *target = context;
    struct chronicle *chronicle = target->chronicle;

    if (is_kept(target) || engine_config(target->targets->engine)->record)
        return;
    chronicle->is_lost |= chronicle->is_forgotten;
    chronicle->is_forgotten = false;
    set_run(target, job_recording(target->health)->id, NULL);
    store_lines(target, chronicle->heading.data ? chronicle->heading.data : "");
    buffer_clear(&chronicle->heading);
    chronicle->was_running = true;

    json_auto_t *attempt = judge_attempt(job_recording(target->health), targets_now_ms(target->targets));

    store_account(target, attempt, true);
    engine_mirror_soon(target->targets->engine);
}

void chronicle_open(struct target *target, void (*ask_arrays)(void *target, const char *agent))
{
    const struct engine_config *config = engine_config(target->targets->engine);
    struct error ignored;

    target->chronicle = NEW(struct chronicle);
    store_last_run(store_of(target), target->name, "", target->chronicle->last_run, &ignored);
    target->health =
        job_health_new(&(struct job_owner){target->name, config->stall_after_ms, config->record != NULL,
                                           incidents_archive_for(target), ask_arrays, on_lines, on_host,
                                           on_attempt, on_judgement, target},
                       targets_now_ms(target->targets));
}

void chronicle_close(struct target *target)
{
    job_health_free(TAKE(target->health));
    buffer_clear(&target->chronicle->heading);
    free(TAKE(target->chronicle));
}

static void add_piece(void *recording, const void *piece, size_t size)
{
    recording_add_piece(recording, piece, size);
}

int chronicle_resume(struct target *target, const char *attempt, const char *run, struct error *error)
{
    struct chronicle *chronicle = target->chronicle;
    AUTO_RECORDING struct recording *recording = recording_new();
    json_auto_t *incidents = NULL;
    int64_t pieces;

    if (store_facts_read(store_of(target), attempt, add_piece, recording, &pieces, error) < 0 ||
        store_incidents_of_attempt(store_of(target), target->name, attempt, &incidents, error) < 0)
        return -1;
    recording->id = paths_text(&recording->paths, attempt);
    job_end_attempt(target->health, targets_now_ms(target->targets));
    *chronicle->last_run = '\0';
    if (text_equal(attempt, run) &&
        store_last_run(store_of(target), target->name, run, chronicle->last_run, error) < 0)
        return -1;
    chronicle->was_running = true;
    chronicle->unpacked_bytes = PACK_BYTES / 2;
    count_as_old(target, run);
    set_run(target, run, NULL);
    job_resume(target->health, TAKE(recording), incidents, targets_now_ms(target->targets));
    return 0;
}

void chronicle_review(struct target *target)
{
    struct chronicle *chronicle = target->chronicle;
    const struct recording *recording = job_recording(target->health);
    AUTO_BUFFER struct buffer lines = {0};

    if (!is_kept(target) || !chronicle->is_lost || engine_commit_failure(target->targets->engine))
        return;
    chronicle->is_lost = false;
    chronicle->stored_facts = 0;
    target->targets->is_thinning_spoilt = true;
    job_print(target->health, &lines);
    chronicle_update(target);
    store_facts_replace(store_to_write(target), recording->id, INT64_MAX, &lines, KEPT_ENDED, NULL);
}

const char *chronicle_run(const struct target *target)
{
    return is_kept(target) ? target->chronicle->run : NULL;
}

int64_t chronicle_total_ms(const struct target *target, enum heading heading)
{
    return target->chronicle->total_ms[heading];
}

struct target *chronicles_update(const struct targets *targets, const char *run)
{
    FOREACH_TARGET(target, targets) {
        if (is_kept(target) &&
            (text_equal(target->chronicle->run, run) || text_equal(job_recording(target->health)->id, run))) {
            chronicle_update(target);
            return target;
        }
    }
    return NULL;
}

int chronicles_forget(struct targets *targets, const char *id, struct error *error)
{
    struct store *store = engine_store(targets->engine);
    json_auto_t *run = NULL;

    if (store_run_get(store, id, &run, error) < 0)
        return -1;

    struct target *target = chronicles_update(targets, json_get_text(run, "id"));

    if (!target)
        return store_run_delete(store, json_get_text(run, "id"), error);
    if (job_judgement(target->health)->is_running)
        return FAIL(error, ERROR_WRONG_STATE, "run %s has not ended: its job is still connected", id);
    forget(target);
    return 0;
}
