/* Files on the local disk or in Cloud Storage. Any thread may call these, and they block. */
#pragma once

#include <stdbool.h>

#include "core/base/input.h"
#include "core/model/file_list.h"

struct files;

/* The values of --gcs and --gcs-user-project, each NULL if it was left out. */
struct gcs_access {
    const char *mode, *user_project;
};

int files_new(const struct gcs_access *access, struct files **out, struct error *error);
void files_free(struct files *files);

/* False for a bucket when --gcs is off. The functions below need it to be true. */
bool files_can_read(const struct files *files, const char *location);

/* What lies directly in a folder, by name. Starts as {0}. */
struct listing {
    struct file_list files, folders;
};

#define AUTO_LISTING AUTO(listing_clear)

static inline void listing_clear(struct listing *listing)
{
    file_list_clear(&listing->files);
    file_list_clear(&listing->folders);
}

/* A folder that is not there is empty, but a bucket that is not there is ERROR_NOT_FOUND. */
int files_list(struct files *files, const char *folder, struct listing *out, struct error *error);

/* Whether a local folder exists, or a bucket holds anything under that name: 1, 0 or -1. */
int files_exist(struct files *files, const char *folder, struct error *error);

/* A file that is gone is ERROR_NOT_FOUND. An object that a bucket keeps gzipped is given plain, so it is
 * larger than its listing says, and can be ERROR_CORRUPT_TRACE. */
int files_open(struct files *files, const char *folder, const char *name, struct input **out,
               struct error *error);

/* Writes a file, whole or not at all. On a disk it is closed to other users, as is a folder made for it. */
int files_put(struct files *files, const char *folder, const char *name, struct input *content,
              struct error *error);

/* It is content if the file is not there. */
int files_remove(struct files *files, const char *folder, const char *name, struct error *error);
