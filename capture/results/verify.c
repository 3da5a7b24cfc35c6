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

struct inquiry {
    struct files *files;
    const struct plan *plan;
    const struct evidence *evidence;
    struct findings *findings;
};

static sem_t readers;

static void count_readers(void)
{
    sem_init(&readers, 0, READERS_AT_ONCE);
}

static int leave_unverified(const struct inquiry *inquiry, const char *reason)
{
    warning_add(inquiry->findings->warnings, "not_verified",
                "the job reported success, but pathprof has not seen the files: %s", reason);
    return 0;
}

static int leave_unlocated(const struct inquiry *inquiry, const char *reason)
{
    warning_add(inquiry->findings->warnings, "location_unknown",
                "the job picked the trace's folder; look for the newest one in %s",
                inquiry->findings->location);
    return leave_unverified(inquiry, reason);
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
static int find_new_folder(const struct inquiry *inquiry, struct error *error)
{
    AUTO_LISTING struct listing parent = {0};
    AUTO_FREE char *found = NULL;
    const char *name;
    json_t *unused;
    int count = 0;

    if (files_list(inquiry->files, inquiry->plan->folder, &parent, error) < 0)
        return -1;
    json_object_foreach(parent.folders, name, unused) {
        if (json_object_get(inquiry->evidence->folders_before, name) || !text_is_name(name))
            continue;

        AUTO_FREE char *folder = text_format("%s/%s", inquiry->plan->folder, name);
        AUTO_LISTING struct listing listing = {0};

        if (files_list(inquiry->files, folder, &listing, error) < 0)
            return -1;

        json_auto_t *workers = find_workers(listing.files, inquiry->evidence->own_file);

        if (json_array_size(workers) > 0 && count++ == 0)
            found = TAKE(folder);
    }
    if (count == 1) {
        free(inquiry->findings->location);
        inquiry->findings->location = TAKE(found);
    }
    return count;
}

static int refuse_no_files(const struct inquiry *inquiry, struct error *error)
{
    const bool in_bucket = location_in_bucket(inquiry->plan->folder);

    return FAIL_HINT(error, ERROR_NO_FILES,
                     in_bucket ? "The job's service account, and on Pathways the workers', needs to create "
                                 "objects in the bucket."
                               : "With ?write=job, the job and pathprof must see the same disk at this path.",
                     "the job reported success, but %s holds no .xplane.pb file%s",
                     inquiry->findings->location, inquiry->plan->pathways ? " from a worker" : "");
}

static int make_digest(const struct inquiry *inquiry, const struct xplanes *xplanes, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, count_readers);
    while (sem_wait(&readers) < 0)
        continue;

    const int result =
        digest_make(&xplanes->files, inquiry->plan->pathways, &inquiry->findings->digest, error);

    sem_post(&readers);
    return result;
}

/* Failing to read a bucket says nothing about the trace in it; failing to read our own disk does. */
static int handle_unreadable(const struct inquiry *inquiry, struct error *error)
{
    if (error->code == ERROR_NOT_FOUND)
        error->code = ERROR_NO_FILES;
    return error->code == ERROR_STORAGE && location_in_bucket(inquiry->plan->folder)
               ? leave_unverified(inquiry, error->message)
               : -1;
}

static int read_files(const struct inquiry *inquiry, struct error *error)
{
    struct findings *findings = inquiry->findings;
    AUTO_XPLANES struct xplanes xplanes = {0};

    xplanes_select(&xplanes, inquiry->files, findings->location, findings->files);
    if (inquiry->plan->pathways)
        findings->workers = find_workers(findings->files, inquiry->evidence->own_file);
    if ((findings->workers ? json_array_size(findings->workers) : xplanes.files.count) == 0)
        return refuse_no_files(inquiry, error);
    if (make_digest(inquiry, &xplanes, error) < 0)
        return handle_unreadable(inquiry, error);
    digest_add_warnings(findings->digest, findings->warnings);
    if (xplanes.files.count < inquiry->evidence->hosts)
        warning_add(findings->warnings, "hosts_missing",
                    "%zu hosts reported success, but there are only %zu files; hosts with one name overwrite "
                    "each other",
                    inquiry->evidence->hosts, xplanes.files.count);
    return 0;
}

/* The files are out of our sight, so the job's own list of them has to do. */
static int trust_the_job(const struct inquiry *inquiry, const char *reason, struct error *error)
{
    const json_t *files = inquiry->evidence->files;
    size_t index, count = 0;
    json_t *file;

    json_array_foreach(files, index, file) {
        const char *name = json_get_text(file, "name");

        count += text_ends(name, XPLANE_SUFFIX);
        if (text_ends(name, XPLANE_SUFFIX) && json_get_integer(file, "bytes") == 0)
            return FAIL_HINT(error, ERROR_EMPTY_TRACE, "A trace over 2 GB is written as 0 bytes: trace less.",
                             "%s has 0 bytes", name);
    }
    if (count == 0 && !location_in_bucket(inquiry->plan->folder))
        return FAIL(error, ERROR_NO_FILES, "the job found no .xplane.pb file in %s", inquiry->plan->folder);
    return leave_unverified(inquiry, reason);
}

static int find_what_the_job_wrote(const struct inquiry *inquiry, struct error *error)
{
    struct findings *findings = inquiry->findings;
    AUTO_LISTING struct listing listing = {0};

    if (!inquiry->plan->options.session_id) {
        if (!inquiry->evidence->folders_before)
            return leave_unlocated(inquiry, "the location could not be listed before the trace");

        const int count = find_new_folder(inquiry, error);

        if (count == 0)
            return refuse_no_files(inquiry, error);
        if (count != 1)
            return leave_unlocated(inquiry, count < 0 ? error->message : "several new folders appeared");
    }
    if (files_list(inquiry->files, findings->location, &listing, error) < 0)
        return handle_unreadable(inquiry, error);
    if (json_array_size(listing.files) == 0 && json_array_size(findings->files) > 0)
        return trust_the_job(inquiry, "they are on the job's own disk", error);
    json_decref(findings->files);
    findings->files = TAKE(listing.files);
    return read_files(inquiry, error);
}

static int examine(const struct inquiry *inquiry, struct error *error)
{
    const struct plan *plan = inquiry->plan;
    const struct allow_list *allow_list = inquiry->evidence->allow_list;
    AUTO_FREE char *real = NULL;

    if (!plan->job_writes)
        return read_files(inquiry, error);
    if (!files_can_read(inquiry->files, plan->folder))
        return (plan->options.session_id ? leave_unverified : leave_unlocated)(inquiry, "--gcs is off");
    if (allow_list && allow_list_check(allow_list, plan->folder, &real, error) < 0)
        return trust_the_job(inquiry, "the job chose a location outside --allow-log-dir", error);
    if (real) {
        free(inquiry->findings->location);
        inquiry->findings->location = TAKE(real);
    }
    return find_what_the_job_wrote(inquiry, error);
}

void verify_trace(struct files *files, const struct plan *plan, const struct evidence *evidence,
                  struct findings *findings)
{
    const struct inquiry inquiry = {files, plan, evidence, findings};
    struct error error;

    findings->location = text_copy(plan->folder);
    findings->files = json_deep_copy(evidence->files);
    if (examine(&inquiry, &error) < 0)
        findings->error = error;
    if (files_total_bytes(findings->files) > MEMORY_TRIM_BYTES)
        memory_trim();
}

void evidence_clear(struct evidence *evidence)
{
    json_decref(evidence->files);
    json_decref(evidence->folders_before);
    free(evidence->own_file);
}

void findings_clear(struct findings *findings)
{
    json_decref(findings->warnings);
    json_decref(findings->files);
    json_decref(findings->digest);
    json_decref(findings->workers);
    free(findings->location);
}
