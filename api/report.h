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
    const json_t *hosts; /* as in a trace's document, or NULL */
};

/* The file's text, to free(). */
char *report_make(const struct report *report);

/* How two runs differ: in their steps, as traces do, and in their headings and findings. */
json_t *runs_compare(const json_t *run, const json_t *base);

struct run_report {
    const char *name;
    const json_t *run, *timeline;
    const char *base_name;
    const json_t *base; /* the run to compare it with, or NULL */
};

char *report_of_run(const struct run_report *report);
