/* Reads a host's plane: step markers, calls of jitted functions, compilations, allocations, the ops of CPU
 * devices, and what the main thread did. */
#pragma once

#include "analysis/timeline/scan.h"

int threads_read_plane(struct scan *scan);
