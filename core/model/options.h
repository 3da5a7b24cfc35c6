/* A request for a trace. It travels and is stored as clean JSON; struct options is a view of that. */
#pragma once

#include "core/base/fields.h"

/* What a route can carry to the job. */
enum carries {
    CARRIES_TRACING = 1 << 0, /* the host and Python levels, advanced keys and the session's name */
    CARRIES_DEVICE_LEVEL = 1 << 1,
    CARRIES_SWITCHES = 1 << 2, /* the three booleans of ProfileOptions */
    CARRIES_HOST_LIMIT = 1 << 3,
    CARRIES_STEPS = 1 << 4,
    CARRIES_RAW_REQUEST = 1 << 5,
    CARRIES_ALL = (1 << 6) - 1,
};

/* Numbers that are left out and have no default are 0. */
struct options {
    int64_t duration_ms, steps;
    int64_t start_timestamp_ms, start_timestamp_ns, delay_ms;
    int64_t host_tracer_level, device_tracer_level, python_tracer_level;
    bool enable_hlo_proto, include_dataset_ops, raise_error_on_start_failure;
    json_t *advanced_configuration;
    const char *session_id, *log_dir;
    int64_t max_num_hosts, max_growth_bytes;
    json_t *profile_request;
    const char *target;
    json_t *labels;
    bool queue;
};

extern const struct field option_fields[];

/* Checks all that can be checked without knowing the target, and gives the request in clean form. */
int options_clean(const json_t *body, json_t **request, struct error *error);

struct options options_view(const json_t *clean);

/* Every option that shapes the trace, with the defaults filled in. It shares values with the request. */
json_t *options_effective(const json_t *request);

/* Refuses what a route cannot do at all, and warns of what it would ignore. */
int options_fit(const json_t *request, unsigned carries, const char *route, json_t *warnings,
                struct error *error);

/* The wall time at which to start, which is now_ms unless the request asks for a later one. */
int options_start_ms(const struct options *options, int64_t now_ms, int64_t *out, struct error *error);

/* Checks labels, which may be NULL, and turns a number or a boolean among their values into its text. */
int labels_clean(json_t *labels, struct error *error);
