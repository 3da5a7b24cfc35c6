#pragma once

#include "analysis/analysis.h"

/* Runs a Perfetto export, read so many bytes at a time, and parses it. NULL with the error set if the
 * export fails; aborts if it succeeds and is not gzipped JSON. */
json_t *gunzip_export(const struct xplane_files *files, size_t read_size, struct error *error);
