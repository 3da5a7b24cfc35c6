/* Tells a signal that was sent to pathprof alone from one that the job got too. The signal itself does not
 * say, so a companion stands beside the job, in its process group, and is asked whether it got the same. */
#pragma once

#include <stdbool.h>

#include "server/launch/companion.h"

/* Signals must be blocked. job_word is where the job's own words begin in the arguments of main(). */
int witness_start(struct companion *witness, const char *job_word, struct error *error);

/* Whether it has that signal from that sender, or gets it within wait_ms. It then has it no longer. */
bool witness_saw(const struct companion *witness, int number, pid_t sender, int wait_ms);
