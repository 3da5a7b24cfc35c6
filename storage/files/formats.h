/* What a file's name says that it holds. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"
#include "core/model/location.h"

#define FORMAT_GZIP_SUFFIX ".gz"

enum format {
    FORMAT_OTHER, /* hidden files too, such as those that macOS adds to an archive */
    FORMAT_CHROME_JSON,
    FORMAT_RIEGELI,
    FORMAT_XPLANE_GZIP,
    FORMAT_XPLANE,
};

/* The name may have folders before it. */
enum format format_of(const char *name);

/* Fails with why there is nothing to read in a place, given the greatest format that was seen there:
 * ERROR_NO_FILES for FORMAT_OTHER, else ERROR_UNSUPPORTED_FORMAT. */
int format_refuse(enum format seen, const char *place, struct error *error);
