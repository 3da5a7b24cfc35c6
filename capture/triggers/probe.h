/* The short trace that looks into what a job's account leaves open. */
#pragma once

#include "capture/targets/targets.h"

/* On Pathways. A straggler shows only among those that are traced, and each costs a file. */
#define PROBE_MOST_WORKERS 32

/* Gives the trace's id. One that is still under way is shared. */
int probe_start(struct target *target, int64_t duration_ms, char id[TRACE_ID_SIZE], struct error *error);
