/* The two ends of a trace: how far it reaches beyond the whole steps, and whether the job stopped. */
#pragma once

#include "analysis/timeline/process.h"

/* Sets recording: the time in which the job's work would have left events. The profiler's own start and stop
 * look like silence too, and take seconds on an accelerator. */
void edges_find_recording(struct process *process);

/* Once the steps are known. Sets has_stopped if the recording ends with a long time in which the job got
 * nowhere. Sets looping to an op of the loop that a device has not left by then, if there is one. */
void edges_study_end(struct process *process);
