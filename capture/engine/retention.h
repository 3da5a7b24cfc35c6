/* Removing what is no longer wanted. Only files that pathprof wrote are ever removed. */
#pragma once

#include "capture/engine/engine.h"

/* Removes one file that was written for a trace too late, in the background, unless the trace has it on
 * record. Nothing else in the folder is touched, since other hosts may be writing there. */
void retention_discard_late_file(struct engine *engine, const char *id, const char *folder, const char *name);
