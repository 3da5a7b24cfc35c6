/* Where a request's trace goes. */
#pragma once

#include "capture/engine/state.h"
#include "capture/engine/submit.h"

/* Sets the trace's location, and log_dir and session_id among its options. With reserve, a folder that
 * is in use is refused and a default name is used up. */
int placement_choose(struct engine *engine, const struct driver *driver, const struct submission *submission,
                     bool reserve, struct trace *trace, struct error *error);
