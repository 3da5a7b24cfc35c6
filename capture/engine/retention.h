/* Removing what is no longer wanted. Only files that pathprof wrote and recorded are ever removed. */
#pragma once

#include "capture/engine/state.h"

/* Prunes, oldest first, until the --keep flags are met. */
void retention_apply(struct engine *engine);

/* Removes files ([{name}], or NULL) in the background, and their folder if that empties it. */
void retention_discard(struct engine *engine, const char *folder, const json_t *files);

/* Removes a file that arrived too late, unless the trace has it on record. */
void retention_discard_file(struct engine *engine, const struct trace *trace, const char *name);
