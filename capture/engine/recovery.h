#pragma once

#include "capture/engine/state.h"

/* Takes up the traces that were live when the last process ended. Queued ones still run, an agent's
 * waits for its result, and the others fail: a start is never sent twice. */
int recover_traces(struct engine *engine, struct error *error);
