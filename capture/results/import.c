#include "capture/results/import.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/xspace/files.h"
#include "capture/results/xplanes.h"
#include "core/base/words.h"
#include "core/model/location.h"
#include "core/model/options.h"
#include "storage/database/data_dir.h"
#include "storage/files/archive.h"
#include "storage/files/local.h"
#include "storage/files/runs.h"

#define UPLOADS_FOLDER "uploads"
#define IMPORT_TARGET "import"

static void add_host(struct trace *trace, const struct file *file)
{
    AUTO_FREE char *name = text_copy_n(file->name, strlen(file->name) - strlen(XPLANE_SUFFIX));
    struct host *host = hosts_put(&trace->hosts, name);

    host->file = text_copy(file->name);
    host->folder = text_copy(file->folder);
    hosts_set_state(&trace->hosts, host, TRACE_SUCCEEDED, NULL);
    file_list_put_copy(&trace->files, file);
}

/* Nothing is known of how the trace was taken, so every option is null. */
static struct trace *record_run(const struct run *run, json_t *request)
{
    struct trace *trace = trace_new(SOURCE_IMPORT, IMPORT_TARGET);
    json_t *labels = json_get_ref(request, "labels");

    trace->request = json_incref(request);
    trace->labels = labels ? labels : json_object();
    trace->options = options_effective(NULL);
    FOREACH_MEMBER(name, unused, trace->options) {
        json_object_set_new(trace->options, name, json_null());
    }
    trace->location = text_copy(run->location);
    FOREACH_FILE(file, &run->files) {
        add_host(trace, file);
    }
    if (run->older.first)
        warning_add(trace->warnings, "newest_run", "the folder holds %zu older run%s too; this is the newest",
                    file_list_count(&run->older), PLURAL(file_list_count(&run->older)));
    trace_move(trace, ON_START);
    trace_move(trace, ON_STOP);
    return trace;
}

static int check_file(const struct verifier *verifier, const struct trace *trace, const struct file *file,
                      struct error *error)
{
    AUTO_FILE_LIST struct file_list one = {0};
    AUTO(xplanes_clear) struct xplanes xplanes = {0};
    AUTO_SURVEY struct survey *survey = NULL;
    json_auto_t *digest = NULL;

    file_list_put_copy(&one, file);
    xplanes_select(&xplanes, verifier->files, trace, &one);

    const struct reading reading = {&xplanes.files, xplanes.sizes};

    if (reading_queue_read(verifier->queue, &reading, &survey, error) < 0)
        return -1;
    return digest_make(survey, false, &digest, error);
}

/* One good file makes a trace, and only a trace gets a record. The engine judges the other hosts later. */
static int check_is_trace(const struct verifier *verifier, const struct trace *trace, struct error *error)
{
    FOREACH_FILE(file, &trace->files) {
        if (check_file(verifier, trace, file, error) == 0)
            return 0;
        if (error->code == ERROR_STORAGE)
            break;
    }
    if (error->code == ERROR_CORRUPT_TRACE)
        error_hint(error, "Import a whole .xplane.pb file, or the log folder that holds it.");
    return -1;
}

static int find_run(const struct verifier *verifier, const char *location, struct run *run,
                    struct error *error)
{
    const struct run_search search = {verifier->files, .start_ms = xplane_start_ms};

    return run_find(&search, location, run, error);
}

/* People paste the path of a file as often as that of its folder. */
static int find_one_file(const struct verifier *verifier, const char *path, struct run *run,
                         struct error *error)
{
    const char *name = strrchr(path, '/') + 1;
    AUTO_INPUT struct input *input = NULL;

    run->location = text_copy_n(path, (size_t)(name - 1 - path));
    if (files_open(verifier->files, run->location, name, &input, error) < 0)
        return -1;
    file_list_put(&run->files, name, (int64_t)input->size);
    return 0;
}

int import_from_location(const struct verifier *verifier, json_t *request, struct trace **out,
                         struct error *error)
{
    AUTO_FREE char *location = NULL;
    AUTO_RUN struct run run = {0};

    if (allow_list_check(verifier->allow_list, TO_READ, json_get_text(request, "location"), &location,
                         error) < 0)
        return FAIL_IN(error, "location");
    if (!files_can_read(verifier->files, location))
        return FAIL_HINT(error, ERROR_INVALID_REQUEST,
                         "Start pathprof with --gcs, or upload the files with PUT.",
                         "%s cannot be read, because --gcs is off", location);
    if (!location_in_bucket(location) && local_is_file(location) && !text_ends(location, XPLANE_SUFFIX))
        return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT,
                         "Name a trace's folder, or upload an archive with PUT.",
                         "%s is neither a folder nor an " XPLANE_SUFFIX " file", location);
    if ((text_ends(location, XPLANE_SUFFIX) ? find_one_file : find_run)(verifier, location, &run, error) < 0)
        return -1;

    AUTO_TRACE struct trace *trace = record_run(&run, request);

    if (check_is_trace(verifier, trace, error) < 0)
        return -1;
    *out = TAKE(trace);
    return 0;
}

int import_begin_upload(const char *data_dir, char **folder, struct error *error)
{
    AUTO_FREE char *uploads = text_format("%s/" UPLOADS_FOLDER, data_dir);
    AUTO_FREE char *made = text_format("%s/XXXXXX", uploads);

    if (local_make_private_folder(uploads, error) < 0)
        return -1;
    if (!mkdtemp(made))
        return FAIL(error, ERROR_STORAGE, "cannot make a folder in %s: %s", uploads, strerror(errno));
    *folder = TAKE(made);
    return 0;
}

void import_drop_upload(const char *folder)
{
    if (folder)
        archive_remove(folder);
}

void import_clean_up(const char *data_dir)
{
    AUTO_FREE char *uploads = text_format("%s/" UPLOADS_FOLDER, data_dir);

    archive_remove(uploads);
}

static int move_into_place(const struct verifier *verifier, struct trace *trace, const char *data_dir,
                           struct error *error)
{
    AUTO_FREE char *traces = text_format("%s/" TRACES_FOLDER, data_dir);
    AUTO_FREE char *real = NULL;

    if (location_resolve(traces, &real, error) < 0)
        return -1;

    AUTO_FREE char *folder = location_of_session(real, trace->id);

    if (allow_list_make_folder(verifier->allow_list, folder, true, error) < 0)
        return -1;
    FOREACH_FILE(file, &trace->files) {
        AUTO_FREE char *from = trace_folder_of(trace, file);

        if (local_move_file(from, folder, file->name, error) < 0) {
            archive_remove(folder);
            return -1;
        }
        free(TAKE(file->folder));
    }
    text_replace(&trace->location, folder);
    trace->owns_files = true;
    return 0;
}

/* The folder of an upload means nothing to whoever sent it. */
static int fail_as_in(const char *name, const char *folder, struct error *error)
{
    for (char *at; (at = strstr(error->message, folder));) {
        const struct error before = *error;
        const int length = (int)(at - error->message);

        TEXT_PRINT(error->message, "%.*s%s%s", length, before.message, name,
                   before.message + length + strlen(folder));
    }
    return -1;
}

int import_from_upload(const struct verifier *verifier, const char *data_dir, const char *folder,
                       json_t *request, struct trace **out, struct error *error)
{
    const char *name = json_get_text(request, "file");
    AUTO_FREE char *unpacked = text_format("%s/unpacked", folder);
    AUTO_INPUT struct input *input = NULL;
    AUTO_RUN struct run run = {0};

    if (local_open(folder, IMPORT_UPLOAD_FILE, &input, error) < 0 ||
        local_make_folder(unpacked, true, error) < 0 || archive_unpack(input, name, unpacked, error) < 0 ||
        find_run(verifier, unpacked, &run, error) < 0)
        return fail_as_in(name, unpacked, error);

    AUTO_TRACE struct trace *trace = record_run(&run, request);

    if (check_is_trace(verifier, trace, error) < 0 || move_into_place(verifier, trace, data_dir, error) < 0)
        return -1;
    *out = TAKE(trace);
    return 0;
}
