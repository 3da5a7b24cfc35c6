/* Finds a process's steps: from one's start to the next one's, as the job's own log would time them.
 *
 * JAX dispatches asynchronously, so the host's markers may run far ahead of the work. They say how many runs
 * of the main program make a step, and the device says when those ran. The markers' own times are used only
 * where they keep the device's pace, or where no device shows any. */
#pragma once

#include "analysis/timeline/process.h"

void steps_find(struct process *process);
