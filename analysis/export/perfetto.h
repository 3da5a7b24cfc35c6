/* Gzipped Chrome trace JSON, made as it is read. */
#pragma once

#include <sys/types.h>

#include "analysis/xspace/files.h"

struct perfetto;

/* The files must outlive the export. */
int perfetto_new(const struct xplane_files *files, struct perfetto **out, struct error *error);

/* The number of bytes put in out, 0 at the end, or -1. */
ssize_t perfetto_read(struct perfetto *perfetto, void *out, size_t size, struct error *error);
void perfetto_free(struct perfetto *perfetto);
