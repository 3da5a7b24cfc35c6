/* Finds the traces in a tree of folders, on the local disk or in a bucket. It blocks, and any thread may
 * call it.
 *
 * A session is a folder that holds .xplane.pb files. A run is one capture: usually one session, but hosts
 * that name their folders by their own clocks leave several, seconds apart. */
#pragma once

#include "storage/files/files.h"

#define RUNS_MOST_DEPTH 12
#define RUNS_MOST_FOLDERS 20000

struct run_search {
    struct files *files;
    /* For a command, which reads as its user: local paths may be relative, and links are followed.
     * Gzipped files count too, and the caller must unpack them. */
    bool as_user;
    /* When a file's trace began, in Unix milliseconds, or 0. Give xplane_start_ms(). */
    int64_t (*start_ms)(struct input *input);
};

struct run {
    char *location;         /* of its first session */
    struct file_list files; /* `folder` is set for those in another session, which lies beside the first */
    struct file_list older; /* the names of the log folder's runs that were passed over, oldest first */
};

#define AUTO_RUN AUTO(run_clear)

/* The run that a folder stands for: the folder's own files, else the newest run of the one log folder at
 * or under it. Newest goes by when the traces were taken. Fails with ERROR_INVALID_REQUEST and a list if
 * there are several log folders, ERROR_TOO_LARGE past the limits above, or as format_refuse() does. */
int run_find(const struct run_search *search, const char *folder, struct run *out, struct error *error);
void run_clear(struct run *run);

/* The folder that holds a file of the run, to free(). */
char *run_folder_of(const struct run *run, const struct file *file);

/* Opens a file in the way that the search looked for it. */
int run_open(const struct run_search *search, const char *path, struct input **out, struct error *error);
