/* Traces as people pass them round: a .zip, a .tar, or one file, each perhaps compressed. The content
 * tells which it is, whatever the name. Any thread may call these, and they block. */
#pragma once

#include <stdbool.h>

#include "core/base/input.h"

/* An archive may have this many entries. Together they may unpack to ARCHIVE_MOST_RATIO times its size,
 * which is ten times what traces do, but always to ARCHIVE_FREE_BYTES and never past ARCHIVE_MOST_BYTES. */
#define ARCHIVE_MOST_ENTRIES 20000
#define ARCHIVE_MOST_RATIO 100
#define ARCHIVE_FREE_BYTES (INT64_C(256) << 20)
#define ARCHIVE_MOST_BYTES (INT64_C(32) << 30)

int64_t archive_most_bytes(const struct input *input);

/* False for a file that can be read as it is. */
bool archive_is_packed(struct input *input);

/* Writes the .xplane.pb files in the input under a folder, which is given by its real path, and makes no
 * link and nothing outside it. An input that is one file, plain or compressed, is named after `name`.
 * Then run_find() finds the trace.
 *
 * Fails with ERROR_TOO_LARGE, ERROR_CORRUPT_TRACE if any check that the format offers fails or two trace
 * files have one name, ERROR_INVALID_REQUEST for a trace file that is a link or has ".." in its path,
 * ERROR_STORAGE, or as format_refuse() does. What has been written is then left for archive_remove(). */
int archive_unpack(struct input *input, const char *name, const char *folder, struct error *error);

/* Removes a folder with all that is under it, following no link. */
void archive_remove(const char *folder);

#define ZIP_MAGIC "PK\3\4"

/* Fails with ERROR_CORRUPT_TRACE unless the directory of a .zip agrees with every entry. */
int zip_directory_check(struct input *input, struct error *error);
