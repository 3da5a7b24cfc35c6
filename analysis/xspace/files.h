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
