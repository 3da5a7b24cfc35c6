/* From a recording back to lines. What is in memory is bounded, so this is how a long one is thinned. */
#pragma once

#include "core/base/buffer.h"
#include "health/recording/recording.h"

/* Lines that give the same recording, and to which those that came later can be added. Of a host that is not
 * whole they tell only how it came and went. */
void recording_print(const struct recording *recording, struct buffer *out);

/* What a whole host has told, for where its `host` line is there already and it is the one that speaks. */
void host_print(const struct recording *recording, const struct recorded_host *host, struct buffer *out);
