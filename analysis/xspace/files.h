/* The .xplane.pb files of one trace, one for each host. */
#pragma once

#include "core/base/input.h"
#include "core/model/location.h"

/* They are opened one at a time, perhaps twice. */
struct xplane_files {
    size_t count;
    const char *const *names; /* HOST.xplane.pb */
    int (*open)(void *context, size_t index, struct input **out, struct error *error);
    void *context;
};

/* When a file says that its trace began, in Unix milliseconds. 0 if it does not say or cannot be read.
 * No event is read. */
int64_t xplane_start_ms(struct input *input);
