/* The commands that ask a running service. */
#pragma once

#include "server/commands/command_line.h"

extern const struct command status_command, why_command, stacks_command; /* job.c */
extern const struct command trace_command;
extern const struct command runs_command, incidents_command; /* past.c */

/* Of a job now, or of an incident. */
void print_stacks(const json_t *stacks);
