/* Finds the files of a trace. A file that we cannot reach is not a fault of the trace, so this half only
 * notes what it has seen and why it has not seen more. */
#include <string.h>

#include "capture/results/verification.h"
#include "core/model/location.h"

static void note_unseen(struct verification *verification, const char *reason)
{
    TEXT_PRINT(verification->unseen_because, "%s", reason);
}

static void see(struct verification *verification, const struct file *file)
{
    file_list_put_copy(&verification->trace->files, file);
    file_list_put_copy(&verification->seen, file);
}

/* Failing to list a bucket says nothing about the trace in it, unless the bucket is not there. */
static int list(struct verification *verification, const char *folder, struct listing *listing)
{
    struct error error;

    if (files_list(verification->verifier->files, folder, listing, &error) == 0)
        return 0;
    if (error.code == ERROR_NOT_FOUND)
        error.code = ERROR_NO_FILES;
    if (error.code == ERROR_STORAGE && location_in_bucket(folder))
        TEXT_PRINT(verification->unseen_because, "%s", error_told(&error).text);
    else
        verification->error = error;
    return -1;
}

static bool is_of_a_worker(const char *name, const char *head_file)
{
    return text_ends(name, XPLANE_SUFFIX) && !text_equal(name, head_file) && !text_starts(name, "client") &&
           !text_starts(name, "resource") && !text_starts(name, "rm-");
}

/* Pathways' workers write server-*.xplane.pb. Should that change, all but the known others count. */
void pathways_find_workers(const struct trace *trace, const struct file_list *files, struct hosts *workers)
{
    const char *head_file = trace->hosts.first ? trace->hosts.first->file : NULL;

    for (int strictly = 1; strictly >= 0 && !workers->first; strictly--) {
        FOREACH_FILE(file, files) {
            if (!is_of_a_worker(file->name, head_file) || (strictly && !text_starts(file->name, "server-")))
                continue;

            AUTO_FREE char *name = text_copy_n(file->name, strlen(file->name) - strlen(XPLANE_SUFFIX));

            hosts_set_state(workers, hosts_put(workers, name), TRACE_SUCCEEDED, NULL);
        }
    }
}

static bool holds_the_trace(const struct trace *trace, const struct file_list *files)
{
    AUTO(hosts_clear) struct hosts workers = {0};

    FOREACH_FILE(file, files) {
        if (text_ends(file->name, RIEGELI_SUFFIX))
            return true;
    }
    if (!trace->pathways)
        return trace->hosts.first && file_list_find(files, trace->hosts.first->file);
    pathways_find_workers(trace, files, &workers);
    return workers.first != NULL;
}

/* Counts the new folders that hold such a trace, and gives the first. The location is their parent. */
static int count_new_folders(struct verification *verification, char **first)
{
    const struct trace *trace = verification->trace;
    AUTO_LISTING struct listing parent = {0};
    int count = 0;

    if (list(verification, trace->location, &parent) < 0)
        return -1;
    FOREACH_FILE(entry, &parent.folders) {
        if (file_list_find(&verification->earlier.names, entry->name) || !text_is_name(entry->name))
            continue;

        AUTO_FREE char *folder = text_format("%s/%s", trace->location, entry->name);
        AUTO_LISTING struct listing listing = {0};

        if (list(verification, folder, &listing) < 0)
            return -1;
        if (holds_the_trace(trace, &listing.files) && count++ == 0)
            *first = TAKE(folder);
    }
    return count;
}

/* False if there is no folder to look into. Unless that is explained, the trace then has no files. */
static bool find_folder(struct verification *verification)
{
    struct trace *trace = verification->trace;
    AUTO_FREE char *first = NULL;

    if (!verification->earlier.known) {
        note_unseen(verification, "the location could not be listed before the trace");
        return false;
    }

    const int count = count_new_folders(verification, &first);

    if (count > 1)
        note_unseen(verification, "several new folders appeared");
    if (count != 1)
        return false;
    text_replace(&trace->location, first);
    trace->folder_unknown = false;
    return true;
}

/* A folder that pathprof reserved, or found to be new, holds nothing but the trace. */
static void see_whole_folder(struct verification *verification)
{
    AUTO_LISTING struct listing listing = {0};

    if (list(verification, verification->trace->location, &listing) < 0)
        return;
    FOREACH_FILE(file, &listing.files) {
        see(verification, file);
    }
}

/* JAX names a folder after the second of the stop, and writes over what is there. */
static bool has_changed(struct trace *trace, struct host *host, const struct file_list *files)
{
    const struct file *told = file_list_find(&trace->files, host->file),
                      *found = file_list_find(files, host->file);
    struct error error;

    if (trace->source != SOURCE_JOB || !told || !found || told->bytes == found->bytes)
        return false;
    error_set(&error, ERROR_NO_FILES, "%s is no longer the file that the job wrote for this trace",
              host->file);
    error_hint(&error, "Give traces that end in one second a session_id each.");
    hosts_set_state(&trace->hosts, host, TRACE_FAILED, &error);
    return true;
}

/* A host writes its trace as STEM.xplane.pb, with some other forms of it beside that. */
static void see_files_of_host(struct verification *verification, const struct host *host,
                              const struct file_list *files, const char *folder)
{
    static const char *const suffixes[] = {XPLANE_SUFFIX, RIEGELI_SUFFIX, ".trace.json.gz"};
    const int stem =
        (int)(strlen(host->file) - (text_ends(host->file, XPLANE_SUFFIX) ? strlen(XPLANE_SUFFIX) : 0));

    for (size_t i = 0; i < COUNT(suffixes); i++) {
        AUTO_FREE char *name = text_format("%.*s%s", stem, host->file, suffixes[i]);
        const struct file *file = file_list_find(files, name);

        if (file)
            see(verification, &(struct file){name, file->bytes, (char *)folder});
    }
}

/* folder is NULL for the trace's own. */
static void see_hosts_in(struct verification *verification, const char *folder)
{
    struct trace *trace = verification->trace;
    const char *own_name = strrchr(trace->location, '/') + 1;
    AUTO_FREE char *path = location_beside(trace->location, folder ? folder : own_name);
    AUTO_LISTING struct listing listing = {0};

    if (list(verification, path, &listing) < 0)
        return;
    FOREACH_HOST(host, &trace->hosts) {
        if (host->state == TRACE_SUCCEEDED && host->file &&
            !file_list_find(&verification->seen, host->file) &&
            text_equal(host->folder ? host->folder : own_name, folder ? folder : own_name) &&
            !has_changed(trace, host, &listing.files))
            see_files_of_host(verification, host, &listing.files, folder);
    }
}

/* A folder that the job chose can hold anything, so only what the trace's own hosts wrote counts. */
static void see_hosts_files(struct verification *verification)
{
    const struct trace *trace = verification->trace;
    AUTO_FILE_LIST struct file_list others = {0};

    FOREACH_HOST(host, &trace->hosts) {
        if (host->folder && !text_equal(host->folder, strrchr(trace->location, '/') + 1))
            file_list_put(&others, host->folder, 0);
    }
    see_hosts_in(verification, NULL);
    FOREACH_FILE(folder, &others) {
        see_hosts_in(verification, folder->name);
    }
}

/* The job can name any location, and what was allowed once may no longer be. */
static bool may_look(struct verification *verification)
{
    const struct verifier *verifier = verification->verifier;
    struct trace *trace = verification->trace;
    AUTO_FREE char *real = NULL;
    struct error error;

    if (!files_can_read(verifier->files, trace->location))
        note_unseen(verification, "--gcs is off");
    else if (allow_list_check(verifier->allow_list, TO_READ, trace->location, &real, &error) < 0)
        note_unseen(verification, "the job chose a location outside --allow-log-dir");
    else
        text_replace(&trace->location, real);
    return real != NULL;
}

void verification_locate(struct verification *verification)
{
    struct trace *trace = verification->trace;

    FOREACH_FILE(file, &trace->files) {
        if (trace_owns_file(trace, file))
            file_list_put_copy(&verification->seen, file);
    }
    if (trace->owns_files || !may_look(verification) || (trace->folder_unknown && !find_folder(verification)))
        return;
    if (trace->source == SOURCE_IMPORT || (trace->source == SOURCE_JOB && !trace->pathways))
        see_hosts_files(verification);
    else
        see_whole_folder(verification);
}
