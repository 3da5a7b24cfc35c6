/* Copies of the database. They hold records, summaries, rules and incidents, but not the traces' files. */
#pragma once

#include "core/base/error.h"

/* Writes a checked copy to a new file, whole or not at all. The service may be running. */
int backup_make(const char *data_dir, const char *path, struct error *error);

/* Checks a backup and makes it the database. The caller must hold the data folder's lock. The database that
 * was there goes into a new folder together with its write-ahead log; replaced gets that, or NULL. */
int backup_restore(const char *data_dir, const char *path, char **replaced, struct error *error);
