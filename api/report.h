/* The report: one HTML file that needs nothing else, drawn by the status page's own code. */
#pragma once

#include "core/base/json.h"

struct report {
    const char *name;  /* of the trace */
    const char *about; /* a line under the name, or NULL */
    const json_t *digest;
    const json_t *warnings; /* [{code, message}] beyond the digest's own, or NULL */
    const char *base_name;  /* these two are NULL without a comparison */
    const json_t *base_digest;
};

/* The file's text, to free(). */
char *report_make(const struct report *report);
