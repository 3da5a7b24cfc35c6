/* The Python package, which the build puts into the binary, so that a job needs none installed. */
#pragma once

#include "api/assets.h"
#include "core/base/error.h"

/* Each is named by its path under python/. */
extern const struct asset package_files[];
extern const char package_files_hash[];

/* Puts the package in the user's cache, where Python keeps what it compiles, or else in the spare folder.
 * Gives the entry for PYTHONPATH that attaches it, to free(). */
int package_unpack(const char *spare_folder, char **out, struct error *error);
