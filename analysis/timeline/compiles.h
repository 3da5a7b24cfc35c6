/* A process's compilations. An event is recorded only if it begins and ends within the trace, so one that an
 * end of the trace cuts has none. It leaves only signs: the compiler's inner events, and the recorder's
 * samples. */
#pragma once

#include "analysis/timeline/scan.h"

void compiles_add(struct process *process, struct interval time, uint32_t label);

/* The current event shows that JAX was compiling. */
void compiles_add_sign(struct scan *scan);

/* After the last plane: adds the compilations that were cut, and names those whose call was. */
void compiles_complete(struct process *process);
