/* The command line of jax.collect_profile and pathwaysutils.collect_profile, as a request. */
#pragma once

#include "server/commands/gcs_flags.h"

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
