/* The request that Pathways takes, which pathwaysutils calls a profile request. */
#pragma once

#include "core/options.h"
#include "storage/allow_list.h"

/* What pathwaysutils builds from the same options, but always with a limit on the duration. */
json_t *pathways_request(const struct options *options, int64_t max_duration_ms);

/* Checks every location and name in a raw request. */
int pathways_check(const json_t *raw, const struct allow_list *allow_list, struct error *error);

/* Where a raw request says to write. Either may be NULL. */
const char *pathways_log_dir(const json_t *raw);
const char *pathways_session_id(const json_t *raw);
