#include "capture/results/verify.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "capture/results/xplanes.h"
#include "core/model/location.h"
#include "core/model/trace.h"

enum {
    READERS_AT_ONCE = 2
}; /* each has tables of its own, so this bounds memory */

struct check {
    struct files *files;
    const struct plan *plan;
    const struct evidence *evidence;
    struct outcome *outcome;
};

static sem_t readers;

static void count_readers(void)
{
    sem_init(&readers, 0, READERS_AT_ONCE);
}

static int leave_unverified(const struct check *check, const char *reason)
{
    warning_add(check->outcome->warnings, "not_verified",
                "the job reported success, but pathprof has not seen the files: %s", reason);
    return 0;
}

static int leave_unlocated(const struct check *check, const char *reason)
{
    warning_add(check->outcome->warnings, "location_unknown",
                "the job picked the trace's folder; look for the newest one in %s", check->outcome->location);
    return leave_unverified(check, reason);
}

/* Pathways' workers write server-*.xplane.pb. Should that change, all but the known others count. */
static json_t *find_workers(const json_t *files, const char *own_file)
{
    json_auto_t *servers = json_array(), *others = json_array();
    size_t index;
    json_t *file;

    json_array_foreach(files, index, file) {
        const char *name = json_get_text(file, "name");

        if (!text_ends(name, XPLANE_SUFFIX) || text_equal(name, own_file) || text_starts(name, "client") ||
            text_starts(name, "resource") || text_starts(name, "rm-"))
            continue;
        json_array_append_new(text_starts(name, "server-") ? servers : others,
                              json_stringn(name, strlen(name) - strlen(XPLANE_SUFFIX)));
    }
    return json_array_size(servers) > 0 ? TAKE(servers) : TAKE(others);
}

/* Counts the folders that are new and hold a worker's file. If there is one, it becomes the location. */
static int find_new_folder(const struct check *check, struct error *error)
{
    AUTO_LISTING struct listing parent = {0};
    AUTO_FREE char *found = NULL;
    int count = 0;

    if (files_list(check->files, check->plan->folder, &parent, error) < 0)
        return -1;
    FOREACH_FILE(entry, &parent.folders) {
        const char *name = entry->name;

        if (json_find(check->evidence->folders_before, "name", name) || !text_is_name(name))
            continue;

        AUTO_FREE char *folder = text_format("%s/%s", check->plan->folder, name);
        AUTO_LISTING struct listing listing = {0};

        if (files_list(check->files, folder, &listing, error) < 0)
            return -1;

        json_auto_t *files = file_list_to_json(&listing.files);
        json_auto_t *workers = find_workers(files, check->evidence->own_file);

        if (json_array_size(workers) > 0 && count++ == 0)
            found = TAKE(folder);
    }
    if (count == 1) {
        free(check->outcome->location);
        check->outcome->location = TAKE(found);
    }
    return count;
}

static int refuse_no_files(const struct check *check, struct error *error)
{
    const bool in_bucket = location_in_bucket(check->plan->folder);

    return FAIL_HINT(error, ERROR_NO_FILES,
                     in_bucket ? "The job's service account, and on Pathways the workers', needs to create "
                                 "objects in the bucket."
                               : "With ?write=job, the job and pathprof must see the same disk at this path.",
                     "the job reported success, but %s holds no .xplane.pb file%s", check->outcome->location,
                     check->plan->pathways ? " from a worker" : "");
}

static int make_digest(const struct check *check, const struct xplanes *xplanes, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, count_readers);
    while (sem_wait(&readers) < 0)
        continue;

    AUTO_SURVEY struct survey *survey = NULL;
    const int result = survey_read_all(&xplanes->files, &survey, error);

    sem_post(&readers);
    return result < 0 ? -1 : digest_make(survey, check->plan->pathways, &check->outcome->digest, error);
}

/* Failing to read a bucket says nothing about the trace in it; failing to read our own disk does. */
static int handle_unreadable(const struct check *check, struct error *error)
{
    if (error->code == ERROR_NOT_FOUND)
        error->code = ERROR_NO_FILES;
    return error->code == ERROR_STORAGE && location_in_bucket(check->plan->folder)
               ? leave_unverified(check, error->message)
               : -1;
}

static int read_files(const struct check *check, struct error *error)
{
    struct outcome *outcome = check->outcome;
    AUTO_XPLANES struct xplanes xplanes = {0};

    xplanes_select(&xplanes, check->files, outcome->location, outcome->files);
    if (check->plan->pathways)
        outcome->workers = find_workers(outcome->files, check->evidence->own_file);
    if ((outcome->workers ? json_array_size(outcome->workers) : xplanes.files.count) == 0)
        return refuse_no_files(check, error);
    if (make_digest(check, &xplanes, error) < 0)
        return handle_unreadable(check, error);
    digest_add_warnings(outcome->digest, outcome->warnings);
    if (xplanes.files.count < check->evidence->hosts)
        warning_add(outcome->warnings, "hosts_missing",
                    "%zu hosts reported success, but there are only %zu files; hosts with one name overwrite "
                    "each other",
                    check->evidence->hosts, xplanes.files.count);
    return 0;
}

/* The files are out of our sight, so the job's own list of them has to do. */
static int trust_the_job(const struct check *check, const char *reason, struct error *error)
{
    const json_t *files = check->evidence->files;
    size_t index, count = 0;
    json_t *file;

    json_array_foreach(files, index, file) {
        const char *name = json_get_text(file, "name");

        count += text_ends(name, XPLANE_SUFFIX);
        if (text_ends(name, XPLANE_SUFFIX) && json_get_integer(file, "bytes") == 0)
            return FAIL_HINT(error, ERROR_EMPTY_TRACE, "A trace over 2 GB is written as 0 bytes: trace less.",
                             "%s has 0 bytes", name);
    }
    if (count == 0 && !location_in_bucket(check->plan->folder))
        return FAIL(error, ERROR_NO_FILES, "the job found no .xplane.pb file in %s", check->plan->folder);
    return leave_unverified(check, reason);
}

static int find_what_the_job_wrote(const struct check *check, struct error *error)
{
    struct outcome *outcome = check->outcome;
    AUTO_LISTING struct listing listing = {0};

    if (!check->plan->options.session_id) {
        if (!check->evidence->folders_before)
            return leave_unlocated(check, "the location could not be listed before the trace");

        const int count = find_new_folder(check, error);

        if (count == 0)
            return refuse_no_files(check, error);
        if (count != 1)
            return leave_unlocated(check, count < 0 ? error->message : "several new folders appeared");
    }
    if (files_list(check->files, outcome->location, &listing, error) < 0)
        return handle_unreadable(check, error);
    if (!listing.files.first && json_array_size(outcome->files) > 0)
        return trust_the_job(check, "they are on the job's own disk", error);
    json_decref(outcome->files);
    outcome->files = file_list_to_json(&listing.files);
    return read_files(check, error);
}

static int examine(const struct check *check, struct error *error)
{
    const struct plan *plan = check->plan;
    const struct allow_list *allow_list = check->evidence->allow_list;
    AUTO_FREE char *real = NULL;

    if (!plan->job_writes)
        return read_files(check, error);
    if (!files_can_read(check->files, plan->folder))
        return (plan->options.session_id ? leave_unverified : leave_unlocated)(check, "--gcs is off");
    if (allow_list && allow_list_check(allow_list, plan->folder, &real, error) < 0)
        return trust_the_job(check, "the job chose a location outside --allow-log-dir", error);
    if (real) {
        free(check->outcome->location);
        check->outcome->location = TAKE(real);
    }
    return find_what_the_job_wrote(check, error);
}

void verify_trace(struct files *files, const struct plan *plan, const struct evidence *evidence,
                  struct outcome *outcome)
{
    const struct check check = {files, plan, evidence, outcome};
    struct error error;

    outcome->location = text_copy(plan->folder);
    outcome->files = json_deep_copy(evidence->files);
    if (examine(&check, &error) < 0)
        outcome->error = error;
    if (files_total_bytes(outcome->files) > MEMORY_TRIM_BYTES)
        memory_trim();
}

void evidence_clear(struct evidence *evidence)
{
    json_decref(evidence->files);
    json_decref(evidence->folders_before);
    free(evidence->own_file);
}

void outcome_clear(struct outcome *outcome)
{
    json_decref(outcome->warnings);
    json_decref(outcome->files);
    json_decref(outcome->digest);
    json_decref(outcome->workers);
    free(outcome->location);
}
