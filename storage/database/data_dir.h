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
