/* A location is an absolute path or gs://BUCKET[/PATH]. Nothing here looks at a disk. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"

#define LOCATION_BYTES 1024
#define BUCKET_SCHEME "gs://"
#define XPLANE_SUFFIX ".xplane.pb"
#define RIEGELI_SUFFIX ".xplane.riegeli"

bool location_in_bucket(const char *location);

/* Checks a location, and drops its trailing and doubled slashes. */
int location_clean(const char *text, char **out, struct error *error);

/* Whether a clean location is the prefix or lies under it. Whole segments match. */
bool location_within(const char *location, const char *prefix);

/* LOG_DIR/plugins/profile/SESSION, where XProf looks; without a session, its parent. */
char *location_of_session(const char *log_dir, const char *session_id);

/* The folder of that name beside a location. */
char *location_beside(const char *location, const char *name);
