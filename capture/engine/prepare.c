#include "capture/engine/prepare.h"

#include "core/model/location.h"
#include "storage/files/local.h"
#include "storage/files/room.h"

static int refuse_taken(const char *folder, struct error *error)
{
    return FAIL_HINT(error, ERROR_NAME_TAKEN,
                     "Nothing was overwritten. Take the trace again, with another session_id.",
                     "%s has been used by something else since the trace was accepted", folder);
}

/* Under an agent, old libraries drop the session's name on its way, which shows only once the trace runs. */
static int prepare_bucket(struct files *files, struct trace *trace, struct earlier_folders *earlier,
                          struct error *error)
{
    const bool may_be_picked = trace->folder_unknown || trace->by_agents;
    AUTO_FREE char *parent = location_of_session(json_get_text(trace->options, "log_dir"), NULL);
    AUTO_LISTING struct listing listing = {0};
    struct error problem = {.message = "--gcs is off"};

    if (!files_can_read(files, parent) ||
        files_list(files, may_be_picked ? parent : trace->location, &listing, &problem) < 0) {
        if (problem.code == ERROR_NOT_FOUND)
            return FAIL_HINT(error, ERROR_STORAGE,
                             "Create the bucket or correct its name. The job was not touched: a missing "
                             "bucket hangs Pathways.",
                             "the bucket of %s does not exist", trace->location);
        warning_add(trace->warnings, "bucket_unchecked",
                    "pathprof could not check that the bucket exists (%s)", error_told(&problem).text);
        return 0;
    }
    if (may_be_picked ? file_list_find(&listing.folders, json_get_text(trace->options, "session_id"))
                      : listing.files.first)
        return refuse_taken(trace->location, error);
    earlier->known = may_be_picked;
    file_list_move(&earlier->names, &listing.folders);
    return 0;
}

static int prepare_folder(const struct verifier *verifier, const struct trace *trace, struct error *error)
{
    if (local_exists(trace->location))
        return refuse_taken(trace->location, error);
    if (room_check(trace->location, error) < 0)
        return -1;
    if (trace->owns_files)
        return allow_list_make_folder(verifier->allow_list, trace->location, true, error);

    /* The job makes the folder, perhaps as another user, and would follow a link out of the allowed ones. */
    AUTO_LISTING struct listing listing = {0};

    return files_list(verifier->files, trace->location, &listing, error);
}

int prepare_location(const struct verifier *verifier, struct trace *trace, struct earlier_folders *earlier,
                     struct error *error)
{
    if (!location_in_bucket(trace->location))
        return prepare_folder(verifier, trace, error);
    /* The trace may have waited through a restart with another list. */
    if (allow_list_check(verifier->allow_list, TO_WRITE, trace->location, NULL, error) < 0)
        return -1;
    return prepare_bucket(verifier->files, trace, earlier, error);
}
