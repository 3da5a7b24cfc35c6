/* The .xplane.pb files that a command line names. */
#pragma once

#include "analysis/analysis.h"

#define TRACE_PATHS_HELP                                                                                  \
    "Each file is one host of the trace. A folder stands for the .xplane.pb files in it; a log folder,\n" \
    "for those of its newest session.\n"

struct trace_paths {
    struct xplane_files files;
    char **paths;
};

#define AUTO_TRACE_PATHS AUTO(trace_paths_release)

/* Says on stderr which session it took, where there was a choice. */
int trace_paths_find(size_t count, const char *const *arguments, struct trace_paths **out,
                     struct error *error);
void trace_paths_release(struct trace_paths **paths);

/* Writes the Perfetto export: to a file whole or not at all, or for "-" to stdout. */
int trace_paths_export(const struct trace_paths *paths, const char *output, struct error *error);
