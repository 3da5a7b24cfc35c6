/* A recording as a file: gzip, of a first line that names the format, and then the facts as they came. */
#pragma once

#include "core/base/error.h"
#include "health/recording/recording.h"

#define RECORDING_SUFFIX ".pathprof"

/* By its name, or for a regular file by how it begins. */
bool recording_is_file(const char *path);

/* A file that is cut short gives what it has, and then has no ended_ms. One that is damaged, too large or of
 * a newer format is an error that names it. */
int recording_read(const char *path, struct recording **out, struct error *error);

struct recording_writer;

int recording_writer_new(const char *path, struct recording_writer **out, struct error *error);

/* Takes whole lines. A failure shows at the close. */
void recording_write(struct recording_writer *writer, const char *lines);

/* Frees the writer, which may be NULL. */
int recording_writer_close(struct recording_writer *writer, struct error *error);
