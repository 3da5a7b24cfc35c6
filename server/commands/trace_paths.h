/* The .xplane.pb files that a command line names, and their reading. */
#pragma once

#include "analysis/analysis.h"
#include "server/commands/gcs_flags.h"
#include "storage/files/runs.h"

#define TRACE_PATHS_HELP                                                                                  \
    "Name a trace's .xplane.pb files, one for each host, or a folder at or above them, here or as\n"      \
    "gs://BUCKET/PATH. A log folder stands for its newest trace. A .gz, .zip or .tar.gz works too, and\n" \
    "so do a pipe and - for standard input.\n"

struct trace_paths {
    struct xplane_files files;
    struct run_search search;
    char *name;   /* of the trace, for people */
    char **paths; /* of each file */
    char **names; /* the same, but for what was unpacked, where it came from */
    int64_t *sizes;
    struct file_list hosts; /* the last parts of the paths */
    json_t *warnings;       /* [{code, message}], about files that were left out */
};

#define AUTO_TRACE_PATHS AUTO(trace_paths_release)

/* Says on stderr which trace it took, where there was a choice. */
int trace_paths_find(size_t count, const char *const *arguments, const struct gcs_access *gcs,
                     struct trace_paths **out, struct error *error);
void trace_paths_release(struct trace_paths **variable);

/* Reads the files in parallel. A damaged one among several is taken off the list, with a warning that
 * also goes to stderr. */
int trace_paths_read(struct trace_paths *paths, json_t **digest, struct error *error);
