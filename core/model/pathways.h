/* The request that Pathways takes, which pathwaysutils calls a profile request. */
#pragma once

#include "core/model/options.h"

/* What pathwaysutils builds from the same options, but always with a limit on the duration. */
json_t *pathways_request(const struct options *options, int64_t max_duration_ms);

/* Refuses the locations where a trace may not go. */
struct location_check {
    int (*run)(const void *context, const char *location, struct error *error);
    const void *context;
};

/* Checks every location and name in a raw request. */
int pathways_check(const json_t *raw, struct location_check allowed, struct error *error);

/* Where a raw request says to write. Either may be NULL. */
const char *pathways_log_dir(const json_t *raw);
const char *pathways_session_id(const json_t *raw);
