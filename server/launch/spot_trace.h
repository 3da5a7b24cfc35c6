/* The one short trace of a run: it checks the samples, and shows what is inside the devices' work. */
#pragma once

#include "capture/tracing.h"

struct spot_trace {
    struct tracing *tracing;
    struct timer timer;
    int64_t first_step_ms;
};

/* Has it taken once the job has kept a pace for some seconds, and never if the job ends sooner. The struct
 * must outlive the engine. */
void spot_trace_await(struct spot_trace *spot, struct tracing *tracing);
