/* The agent's recorder writes samples of the main thread's stack into the trace. They are coarser than
 * events, but they name the user's function and line without the Python tracer. */
#pragma once

#include "analysis/timeline/scan.h"

/* The current event is a sample. */
void samples_add(struct scan *scan);

/* After the last plane: fills the gaps between the main thread's tasks, and gives those their lines. */
void samples_apply(struct process *process);
