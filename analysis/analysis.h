/* What the rest of pathprof asks of trace files. Nothing here is shared between calls, so any thread
 * may call it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "core/base/input.h"

#define XPLANE_SUFFIX ".xplane.pb"

/* The .xplane.pb files of one trace, one for each host. They are opened one at a time, perhaps twice. */
struct xplane_files {
    size_t count;
    const char *const *names; /* HOST.xplane.pb */
    int (*open)(void *context, size_t index, struct input **out, struct error *error);
    void *context;
};

/* Reads every event of every file into a digest: the summary, and what a comparison needs besides.
 * Digests are stored, so their form is kept. With expect_devices the job is known to run on
 * accelerators.
 *
 * Fails with ERROR_EMPTY_TRACE for a file of 0 bytes or no event in any file, ERROR_CORRUPT_TRACE for
 * a file that is not a whole XSpace, or with the error of an input. */
int digest_make(const struct xplane_files *files, bool expect_devices, json_t **out, struct error *error);

/* The public summary. */
json_t *digest_summary(const json_t *digest);

/* Adds the findings that make a trace misleading to an array of warnings. */
void digest_add_warnings(const json_t *digest, json_t *warnings);

/* How a trace differs from a base: in step time, and in the ops that account for it. */
json_t *digest_compare(const json_t *digest, const json_t *base);

/* Gzipped Chrome trace JSON, made as it is read. The files must outlive the export. */
struct perfetto;

int perfetto_new(const struct xplane_files *files, struct perfetto **out, struct error *error);

/* The number of bytes put in out, 0 at the end, or -1. */
ssize_t perfetto_read(struct perfetto *perfetto, void *out, size_t size, struct error *error);
void perfetto_free(struct perfetto *perfetto);
