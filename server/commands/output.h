/* Where a command writes: to a file, whole or not at all, or for "-" to standard output. */
#pragma once

#include "server/commands/trace_paths.h"

/* Fails if it is plain already that the output could not be written. It changes nothing. */
int output_check(const char *output, struct error *error);

int output_text(const char *text, const char *output, struct error *error);

/* The bytes of a file of our own. */
int output_copy(const char *path, const char *output, struct error *error);

/* The Perfetto export. Damaged files among several are left out, as by trace_paths_read(). */
int output_perfetto(struct trace_paths *paths, const char *output, struct error *error);

/* Fails if anything that was printed has been lost. */
int output_flush(struct error *error);
