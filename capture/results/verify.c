/* Reads the files that were found, and judges each host by its own. A bad file fails only its host, and
 * the trace fails when no good one is left. */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/results/verification.h"
#include "capture/results/xplanes.h"
#include "core/model/location.h"

/* Says which host wrote a file. */
struct claim {
    const struct file *file;
    struct host *host;
    UT_hash_handle hh;
};

struct inspection {
    struct verification *verification;
    struct trace *trace;
    struct claim *claims, *by_file;
    struct xplanes xplanes;
    struct error unclaimed_failure; /* of the first bad file that no host is known to have written */
};

static void inspection_clear(struct inspection *inspection)
{
    HASH_CLEAR(hh, inspection->by_file);
    free(inspection->claims);
    xplanes_clear(&inspection->xplanes);
}

static size_t count_files(const struct file_list *files, const char *suffix)
{
    size_t count = 0;

    FOREACH_FILE(file, files) {
        count += text_ends(file->name, suffix) && !file->damaged;
    }
    return count;
}

static int refuse_no_files(const struct trace *trace, const char *wanted, struct error *error)
{
    const char *hint =
        location_in_bucket(trace->location)
            ? "The job's service account, and on Pathways the workers', needs to create objects "
              "in the bucket."
        : trace->by_agents ? "The job's own log should say why it was not written."
                           : "With ?write=job, the job and pathprof must see the same disk at this path.";

    return FAIL_HINT(error, ERROR_NO_FILES, hint, "the job reported success, but %s holds no %s",
                     trace->location, wanted);
}

static const struct file *file_of(const struct trace *trace, const struct host *host)
{
    AUTO_FREE char *usual = host->file ? NULL : text_format("%s" XPLANE_SUFFIX, host->name);
    AUTO_FREE char *delivered = host_file_name(host->name);
    const struct file *file = file_list_find(&trace->files, host->file ? host->file : usual);

    return file || !trace->owns_files ? file : file_list_find(&trace->files, delivered);
}

static struct host *host_of(const struct inspection *inspection, const struct file *file)
{
    struct claim *claim;

    HASH_FIND_PTR(inspection->by_file, &file, claim);
    return claim ? claim->host : NULL;
}

static void claim_files(struct inspection *inspection)
{
    struct trace *trace = inspection->trace;
    struct claim *claim = inspection->claims = memory_new(hosts_count(&trace->hosts), sizeof *claim);
    struct error error;

    FOREACH_HOST(host, &trace->hosts) {
        const struct file *file = host->state == TRACE_SUCCEEDED ? file_of(trace, host) : NULL;

        if (!file)
            continue;

        const struct host *other = host_of(inspection, file);

        if (other) {
            error_set(&error, ERROR_NO_FILES,
                      "it and %s both wrote %s: hosts with one name overwrite each other", other->name,
                      file->name);
            error_hint(&error, "Give each process a host name of its own.");
            hosts_set_state(&trace->hosts, host, TRACE_FAILED, &error);
        } else {
            *claim = (struct claim){file, host};
            HASH_ADD_PTR(inspection->by_file, file, claim);
            claim++;
        }
    }
}

/* Not every route tells us what a host calls its file. While some file is nobody's, a host without one
 * may be its writer, and then only the counts can be compared. */
static void find_hosts_without_files(struct inspection *inspection)
{
    struct trace *trace = inspection->trace;
    const size_t files = count_files(&trace->files, XPLANE_SUFFIX),
                 hosts = trace->hosts.in_state[TRACE_SUCCEEDED];
    struct error error;

    if (files > HASH_COUNT(inspection->by_file)) {
        if (files < hosts)
            warning_add(
                trace->warnings, "hosts_missing",
                "%zu hosts reported success, but there are only %zu files; hosts with one name overwrite "
                "each other",
                hosts, files);
        return;
    }
    FOREACH_HOST(host, &trace->hosts) {
        if (host->state != TRACE_SUCCEEDED || file_of(trace, host))
            continue;
        refuse_no_files(trace, files ? XPLANE_SUFFIX " file of this host" : XPLANE_SUFFIX " file", &error);
        hosts_set_state(&trace->hosts, host, TRACE_FAILED, &error);
    }
}

static void reject_file(struct inspection *inspection, const char *name, struct error error)
{
    struct trace *trace = inspection->trace;
    struct file *file = file_list_find(&trace->files, name);
    struct host *host = host_of(inspection, file);

    file->damaged = true;
    if (error.code == ERROR_NOT_FOUND)
        error.code = ERROR_NO_FILES;
    if (host)
        hosts_set_state(&trace->hosts, host, TRACE_FAILED, &error);
    else if (!inspection->unclaimed_failure.code)
        inspection->unclaimed_failure = error;
}

/* Failing to read a bucket says nothing about the trace in it; failing to read our own disk does. */
static bool skip_file(void *context, size_t index, const struct error *error)
{
    struct inspection *inspection = context;

    if (error->code == ERROR_STORAGE && location_in_bucket(inspection->trace->location))
        return false;
    reject_file(inspection, inspection->xplanes.files.names[index], *error);
    return true;
}

/* Counts the files that only the job has seen. All that we can check is the size that it gave. */
static size_t check_unseen_files(struct inspection *inspection)
{
    size_t count = 0;
    struct error error;

    FOREACH_FILE(file, &inspection->trace->files) {
        if (!text_ends(file->name, XPLANE_SUFFIX) ||
            file_list_find(&inspection->verification->seen, file->name))
            continue;
        count += file->bytes > 0;
        if (file->bytes == 0) {
            error_set(&error, ERROR_EMPTY_TRACE, "%s has 0 bytes", file->name);
            error_hint(&error, "A trace over 2 GB is written as 0 bytes: trace less.");
            reject_file(inspection, file->name, error);
        }
    }
    return count;
}

static int read_seen_files(struct inspection *inspection, struct survey **out, struct error *error)
{
    struct verification *verification = inspection->verification;
    struct xplanes *xplanes = &inspection->xplanes;

    xplanes_select(xplanes, verification->verifier->files, inspection->trace, &verification->seen);

    const struct reading reading = {.files = &xplanes->files,
                                    .sizes = xplanes->sizes,
                                    .remote = location_in_bucket(inspection->trace->location),
                                    .deadline_ms = verification->deadline_ms,
                                    .cancelled = &verification->cancelled,
                                    .skip = skip_file,
                                    .context = inspection};

    return reading_queue_read(verification->verifier->queue, &reading, out, error);
}

static int check_files_left(const struct inspection *inspection, struct error *error)
{
    struct trace *trace = inspection->trace;
    const struct error *unclaimed = &inspection->unclaimed_failure;

    if (count_files(&trace->files, XPLANE_SUFFIX) == 0) {
        *error = *unclaimed;
        return -1;
    }
    if (unclaimed->code)
        warning_add(trace->warnings, "hosts_missing",
                    "the files that output.files marks as damaged are left out; the first was %s",
                    unclaimed->message);
    return 0;
}

/* The agent counts the steps as they are launched, and a loop can run further ahead than it allows for. The
 * summary may leave one out at the trace's edge. */
static void check_steps(struct trace *trace, const json_t *digest)
{
    const int64_t asked = json_get_integer(trace->options, "steps"),
                  whole =
                      json_get_integer(json_object_get(json_object_get(digest, "summary"), "steps"), "count");

    if (whole > 0 && whole + 1 < asked && !json_find(trace->warnings, "code", "fewer_steps"))
        warning_add(trace->warnings, "fewer_steps", "the trace shows %" PRId64 " whole steps of %" PRId64,
                    whole, asked);
}

static int judge_files(struct verification *verification, struct error *error)
{
    struct trace *trace = verification->trace;
    AUTO(inspection_clear) struct inspection inspection = {verification, trace};
    AUTO_SURVEY struct survey *survey = NULL;

    claim_files(&inspection);
    find_hosts_without_files(&inspection);

    const size_t unseen = check_unseen_files(&inspection);
    const bool broke_off = read_seen_files(&inspection, &survey, error) < 0;

    if (trace->hosts.in_state[TRACE_SUCCEEDED] == 0) {
        hosts_explain_failure(&trace->hosts, error);
        return -1;
    }
    if (broke_off) { /* The job's word stands. */
        TEXT_PRINT(verification->unseen_because, "%s", error->message);
        verification_warn_unseen(trace, error->message);
        return 0;
    }
    if (check_files_left(&inspection, error) < 0 ||
        (survey && digest_make(survey, trace->pathways, &verification->digest, error) < 0 && !unseen))
        return -1;
    digest_add_warnings(verification->digest, trace->warnings);
    check_steps(trace, verification->digest);
    trace->verified = !unseen;
    if (unseen)
        verification_warn_unseen(trace, verification->unseen_because[0] ? verification->unseen_because
                                                                        : "they are on the job's own disk");
    return 0;
}

/* The head process speaks for a Pathways job, but the hosts that matter are the workers. */
static int put_workers_in_place(struct trace *trace, struct error *error)
{
    struct hosts workers = {0};

    pathways_find_workers(trace, &trace->files, &workers);
    if (!workers.first)
        return refuse_no_files(trace, XPLANE_SUFFIX " file from a worker", error);
    hosts_clear(&trace->hosts);
    trace->hosts = workers;
    return 0;
}

/* An agent lists the files that it wrote to a local folder, but not those in a bucket. */
static bool knows_no_files(const struct verification *verification)
{
    const struct trace *trace = verification->trace;

    return verification->unseen_because[0] && !trace->files.first &&
           (location_in_bucket(trace->location) || !trace->by_agents);
}

static int judge(struct verification *verification, struct error *error)
{
    struct trace *trace = verification->trace;

    if (knows_no_files(verification)) {
        verification_warn_unseen(trace, verification->unseen_because);
        return 0;
    }
    if (count_files(&trace->files, XPLANE_SUFFIX) == 0 && count_files(&trace->files, RIEGELI_SUFFIX) > 0) {
        warning_add(trace->warnings, "unsupported_format",
                    "the job wrote " RIEGELI_SUFFIX
                    " files, which pathprof cannot read. Open them in XProf, or "
                    "have the profiler write " XPLANE_SUFFIX);
        verification_warn_unseen(trace, "their format is not supported");
        return 0;
    }
    if (trace->pathways && !trace->verified && put_workers_in_place(trace, error) < 0)
        return -1;
    return judge_files(verification, error);
}

void verification_read(struct verification *verification)
{
    struct trace *trace = verification->trace;
    struct hosts *hosts = &trace->hosts;
    struct error error = verification->error;

    if (error.code || judge(verification, &error) < 0) {
        verification->error = error;
        FOREACH_HOST(host, hosts) {
            if (host->state == TRACE_SUCCEEDED)
                hosts_set_state(hosts, host, TRACE_FAILED, &error);
        }
    } else if (hosts->in_state[TRACE_FAILED] > 0) {
        warning_add(trace->warnings, "hosts_missing",
                    "%zu of %zu hosts are missing from the trace; see hosts", hosts->in_state[TRACE_FAILED],
                    hosts_count(hosts));
    }
    if (trace->files.bytes > MEMORY_TRIM_BYTES)
        memory_trim();
}

static void forget_not_verified(json_t *warnings)
{
    for (size_t i = json_array_size(warnings); i-- > 0;)
        if (text_equal(json_get_text(json_array_get(warnings, i), "code"), "not_verified"))
            json_array_remove(warnings, i);
}

int verification_repeat(struct verification *verification, struct error *error)
{
    struct trace *trace = verification->trace;
    const size_t hosts_before = trace->verified ? trace->hosts.in_state[TRACE_SUCCEEDED] : 0;

    if (trace->pruned_ms)
        return FAIL(error, ERROR_NOT_FOUND, "the files of trace %s were pruned; its summary is kept",
                    trace->id);
    if (trace->state == TRACE_CANCELLED || trace->hosts.in_state[TRACE_SUCCEEDED] == 0)
        return FAIL(error, ERROR_NOT_FOUND, "no host of trace %s left a file that could be read", trace->id);
    forget_not_verified(trace->warnings);
    verification_locate(verification);
    verification_read(verification);
    *error = verification->error;
    if (error->code)
        return -1;
    if (!verification->digest)
        return FAIL(error, ERROR_NOT_FOUND, "the files of trace %s cannot be read: %s", trace->id,
                    verification->unseen_because[0] ? verification->unseen_because : "see its warnings");
    if (trace->hosts.in_state[TRACE_SUCCEEDED] < hosts_before)
        return FAIL_HINT(error, ERROR_NO_FILES, "Its summary was left as it was.",
                         "some files of trace %s have been removed or damaged since it was taken", trace->id);
    return 0;
}

void verification_warn_unseen(struct trace *trace, const char *reason)
{
    if (trace->folder_unknown)
        warning_add(trace->warnings, "location_unknown",
                    "the job picked the trace's folder; look for the newest one in %s", trace->location);
    warning_add(trace->warnings, "not_verified",
                "the job reported success, but pathprof has not seen the files: %s", reason);
}

void verification_clear(struct verification *verification)
{
    trace_free(TAKE(verification->trace));
    file_list_clear(&verification->earlier.names);
    file_list_clear(&verification->seen);
    json_decref(TAKE(verification->digest));
}
