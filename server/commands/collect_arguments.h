/* The command line of jax.collect_profile and pathwaysutils.collect_profile, as a request. */
#pragma once

#include "core/base/json.h"
#include "core/base/text.h"

struct collect_arguments {
    json_t *hosts;       /* an array of HOST:PORT */
    json_t *request;     /* not yet clean, and without log_dir */
    const char *log_dir; /* or NULL */
    bool perfetto_link;
    int64_t perfetto_port;
    const char *gcs;
    json_t *own; /* what the above borrow from */
};

#define AUTO_COLLECT_ARGUMENTS AUTO(collect_arguments_clear)

extern const char collect_help[];

int collect_arguments_read(int argc, char **argv, struct collect_arguments *arguments, struct error *error);
void collect_arguments_clear(struct collect_arguments *arguments);
