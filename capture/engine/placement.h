/* Where a request's trace goes. Finding that out can mean looking at a disk or a bucket, which the engine's
 * thread never does, so it is done beforehand. */
#pragma once

#include "capture/engine/config.h"
#include "core/model/location.h"

struct placement {
    char log_dir[LOCATION_BYTES + 1]; /* in its real form, and allowed */
    bool folder_exists;               /* the request names a session, and its folder is there already */
    struct error error;               /* why the request cannot be served; the submission reports it */
};

/* Checks a request's duration and locations, which needs no target. Any thread may call it. */
void placement_find(const struct engine_config *config, const json_t *request, struct placement *out);

/* Whether placement_find() can block for this request. */
bool placement_blocks(const json_t *request);

/* The session that a request names, or NULL. */
const char *placement_session_id(const json_t *request);
