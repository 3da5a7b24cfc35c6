/* What commands say to a person. */
#pragma once

#include <stdio.h>

#include "core/base/error.h"

/* Prints a line, with control characters escaped, since names from files could steer the terminal. */
void terminal_line(FILE *stream, const char *format, ...) PRINTF(2);

/* These print to stderr, and return the exit status: 1 for a failure, 2 for a misuse. */
int terminal_fail(const char *command, const struct error *error);
int terminal_misuse(const char *command, const char *format, ...) PRINTF(2);

/* For --json: as terminal_fail(), and {"error": {code, message, hint}} goes to stdout. */
int terminal_fail_in_json(const char *command, const struct error *error);
