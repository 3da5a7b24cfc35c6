#pragma once

#include "core/base/json.h"

/* The target's URL for these hosts (an array of HOST:PORT): http:// if pathwaysutils' profiling server
 * answers there, else grpc://. It blocks for a few seconds at most, and does nothing to the job. */
char *detect_target(const json_t *hosts);
