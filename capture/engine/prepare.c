#include "capture/engine/prepare.h"

#include "core/model/location.h"
#include "storage/files/local.h"

static int refuse_taken(const char *folder, struct error *error)
{
    return FAIL_HINT(error, ERROR_STORAGE,
                     "Nothing was overwritten. Take the trace again, with another session_id.",
                     "%s has been used by something else since the trace was accepted", folder);
}

static int prepare_bucket(struct files *files, const struct plan *plan, json_t *warnings,
                          json_t **folders_before, struct error *error)
{
    AUTO_LISTING struct listing listing = {0};
    struct error problem = {.message = "--gcs is off"};

    if (!files_can_read(files, plan->folder) || files_list(files, plan->folder, &listing, &problem) < 0) {
        if (problem.code == ERROR_NOT_FOUND)
            return FAIL_HINT(error, ERROR_STORAGE,
                             "Create the bucket or correct its name. The job was not touched: a missing "
                             "bucket hangs Pathways.",
                             "the bucket of %s does not exist", plan->folder);
        warning_add(warnings, "bucket_unchecked", "pathprof could not check that the bucket exists (%s)",
                    problem.message);
        return 0;
    }
    if (!plan->options.session_id)
        *folders_before = file_list_to_json(&listing.folders);
    else if (listing.files.first)
        return refuse_taken(plan->folder, error);
    return 0;
}

int prepare_location(struct files *files, const struct plan *plan, json_t *warnings, json_t **folders_before,
                     struct error *error)
{
    if (location_in_bucket(plan->folder))
        return prepare_bucket(files, plan, warnings, folders_before, error);
    if (local_exists(plan->folder))
        return refuse_taken(plan->folder, error);
    if (!plan->job_writes)
        return local_make_folder(plan->folder, true, error);

    /* The job makes the folder, perhaps as another user, and would follow a link out of the allowed ones. */
    AUTO_LISTING struct listing listing = {0};

    return files_list(files, plan->folder, &listing, error);
}
