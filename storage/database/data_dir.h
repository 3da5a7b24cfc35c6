/* The data folder: the database and, by default, the traces. One process uses it at a time. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"

/* Makes the folder and locks it, until the descriptor that is returned is closed. path is a real path. */
int data_dir_lock(const char *path, bool allow_network_disk, struct error *error);
