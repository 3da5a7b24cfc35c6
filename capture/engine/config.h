/* The service's settings, as capture/ needs them. They never change, so any thread may read them. */
#pragma once

#include "storage/files/allow_list.h"
#include "storage/files/files.h"
#include "storage/mirror/mirror.h"

struct engine_config {
    const char *data_dir; /* in its real form, or NULL to keep the history in memory */
    const char *log_dir;  /* in its real form */
    const struct allow_list *allow_list;
    struct files *files;
    const json_t *targets;    /* an array of "[NAME=]URL" */
    const char *target_token; /* for http:// targets, or NULL */
    const char *rules_file;
    bool allow_proxy_session;
    int64_t max_duration_ms, max_queued, collect_timeout_ms, read_timeout_ms;
    double keep_days;                /* 0 keeps all */
    int64_t keep_bytes, keep_traces; /* likewise */
    double max_auto_percent;
    int64_t stall_after_ms; /* 0 for never */
    const json_t *webhooks; /* an array of URLs, which are secrets */
    const char *own_url;    /* of the status page, for links */
    struct mirror *mirror;  /* or NULL */

    /* For a service that follows one run and ends with it. It is called on the engine's thread with each
     * piece of the run's recording. Else it is NULL. */
    void (*record)(void *recorder, const char *lines);
    void *recorder;

    /* Called on the engine's thread with the id of a trace whose ending is on disk, the id of a question that
     * has its outcome, or the name of a target that has a new order or question for its agents. It may be
     * NULL. */
    void (*announce)(void *listener, const char *topic);
    void *listener;
};
