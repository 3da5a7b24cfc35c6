/* The .xplane.pb files of a trace, in the form that analysis/ reads. */
#pragma once

#include "analysis/analysis.h"
#include "core/model/trace.h"
#include "storage/files/files.h"

struct xplanes {
    struct xplane_files files;
    int64_t *sizes;
    struct files *storage;
    const struct trace *trace;
};

/* Chooses those among some of the trace's files that are not known to be damaged. It borrows the trace and
 * the list, and must not be moved. */
void xplanes_select(struct xplanes *xplanes, struct files *storage, const struct trace *trace,
                    const struct file_list *among);
void xplanes_clear(struct xplanes *xplanes);
