#include "storage/files/files.h"

#include <stdlib.h>

#include "core/base/text.h"
#include "core/model/location.h"
#include "storage/files/gcs.h"
#include "storage/files/local.h"

struct files {
    struct gcs *gcs; /* NULL when off */
};

int files_new(const struct gcs_access *access, struct files **out, struct error *error)
{
    struct gcs *gcs = NULL;

    if (access->mode && !text_equal(access->mode, "off") && gcs_new(access, &gcs, error) < 0)
        return -1;
    *out = NEW(struct files);
    (*out)->gcs = gcs;
    return 0;
}

void files_free(struct files *files)
{
    if (files)
        gcs_free(files->gcs);
    free(files);
}

bool files_can_read(const struct files *files, const char *location)
{
    return files->gcs || !location_in_bucket(location);
}

int files_list(struct files *files, const char *folder, struct listing *out, struct error *error)
{
    struct listing listing = {0};

    if ((location_in_bucket(folder) ? gcs_list(files->gcs, folder, &listing, error)
                                    : local_list(folder, &listing, error)) < 0) {
        listing_clear(&listing);
        return -1;
    }
    *out = listing;
    return 0;
}

int files_exist(struct files *files, const char *folder, struct error *error)
{
    AUTO_LISTING struct listing listing = {0};

    if (!location_in_bucket(folder))
        return local_exists(folder);
    if (files_list(files, folder, &listing, error) < 0)
        return -1;
    return listing.files.first || listing.folders.first;
}

int files_open(struct files *files, const char *folder, const char *name, struct input **out,
               struct error *error)
{
    if (!location_in_bucket(folder))
        return local_open(folder, name, out, error);
    return gcs_open(files->gcs, folder, name, out, error);
}

int files_put(struct files *files, const char *folder, const char *name, struct input *content,
              struct error *error)
{
    if (!location_in_bucket(folder))
        return local_put_private(folder, name, stream_of_input(&(struct input_cursor){content}), error);
    return gcs_put(files->gcs, folder, name, content, error);
}

int files_remove(struct files *files, const char *folder, const char *name, struct error *error)
{
    if (!location_in_bucket(folder))
        return local_remove_file(folder, name, error);
    return gcs_remove(files->gcs, folder, name, error);
}
