/* Running another program to its end. Any thread may do so. */
#pragma once

#include <stdint.h>

#include "core/base/error.h"

/* Runs words[0] from PATH, with no shell and nothing on its standard input, and gives the start of what it
 * printed, trimmed, to free(). If it fails, the error holds what it said on standard error. If it is still
 * running after timeout_ms, it is killed, and so is all that it started. */
int program_output(const char *const *words, int64_t timeout_ms, char **out, struct error *error);
