/* This room's commands, and what commands share. */
#pragma once

#include "analysis/analysis.h"
#include "core/base/loop.h"
#include "server/commands/command_line.h"
#include "storage/files/runs.h"

extern const struct command run_command, serve_command, collect_command, summary_command, compare_command,
    report_command, perfetto_command, backup_command, restore_command;

/* trace_paths.c: the .xplane.pb files that a command line names, and their reading. */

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

/* output.c: writing to a file, whole or not at all, or for "-" to standard output. */

/* Fails if it is plain already that the output could not be written. It changes nothing. */
int output_check(const char *output, struct error *error);

int output_text(const char *text, const char *output, struct error *error);

/* The bytes of a file of our own. */
int output_copy(const char *path, const char *output, struct error *error);

/* The Perfetto export. Damaged files among several are left out, as by trace_paths_read(). */
int output_perfetto(struct trace_paths *paths, const char *output, struct error *error);

/* Fails if anything that was printed has been lost. */
int output_flush(struct error *error);

/* scratch.c: a command's temporary folders. They go when it ends, also by Ctrl-C. Only the main thread may
 * ask for one, and only before it starts others that outlive the call. */

/* The real path of a new, empty folder, to free(). */
int scratch_folder(char **out, struct error *error);

/* collect_arguments.c: the command line of jax.collect_profile and pathwaysutils.collect_profile, as a
 * request. */

struct collect_arguments {
    json_t *hosts;       /* an array of HOST:PORT */
    json_t *request;     /* not yet clean, and without log_dir */
    const char *log_dir; /* or NULL */
    const char *host;
    struct gcs_access gcs;
    bool no_perfetto_link;
    int64_t perfetto_port;
};

#define AUTO_COLLECT_ARGUMENTS AUTO(collect_arguments_clear)

extern const struct field collect_flags[];

/* The arguments borrow from the line. */
int collect_arguments_read(struct command_line *line, struct collect_arguments *arguments,
                           struct error *error);
void collect_arguments_clear(struct collect_arguments *arguments);

/* signals.c and perfetto_link.c */

/* Counts SIGINT and SIGTERM as the loop turns. */
struct signals {
    int descriptor;
    struct watch watch;
    int count; /* so far */
};

/* Call it before any thread starts. */
int signals_watch(struct signals *signals, struct loop *loop, struct error *error);

/* Prints a link that opens the file in Perfetto, and offers the file on loopback until it has been
 * fetched or a signal comes. */
int perfetto_link_serve(const char *path, int port, struct loop *loop, const struct signals *signals,
                        struct error *error);
