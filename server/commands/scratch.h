/* A command's temporary folders. They go when it ends, also by Ctrl-C. Only the main thread may ask for
 * one, and only before it starts others that outlive the call. */
#pragma once

#include "core/base/error.h"

/* The real path of a new, empty folder, to free(). */
int scratch_folder(char **out, struct error *error);
