/* The data folder: the database and, by default, the traces. One process uses it at a time.
 *
 * It may be moved or copied. The records of traces inside it then follow it, and a copy gives up the right
 * to remove any file that is still the original's; relocation.c does both. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"

#define DATABASE_FILE "pathprof.db"
#define TRACES_FOLDER "traces"

/* Makes the folder and locks it, until the descriptor that is returned is closed. path is a real path. */
int data_dir_lock(const char *path, bool allow_network_disk, struct error *error);

/* Closes the database and the traces to other users, however they came there. The folder itself is left as
 * it is, since it may hold more than pathprof's. */
void data_dir_make_private(const char *path);

/* Whether a folder holds a database, and not the one that data_dir holds. */
bool data_dir_is_another(const char *folder, const char *data_dir);

/* Backups hold records, summaries, rules and incidents, but not the traces' files. */

/* Writes a checked copy to a new file, whole or not at all. The service may be running. */
int backup_make(const char *data_dir, const char *path, struct error *error);

/* Checks a backup and makes it the database. The caller must hold the data folder's lock. The database that
 * was there goes into a new folder together with its write-ahead log; replaced gets that, or NULL. */
int backup_restore(const char *data_dir, const char *path, char **replaced, struct error *error);
