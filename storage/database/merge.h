/* Putting databases together, for the mirror. */
#pragma once

#include "storage/database/store.h"

/* Opens a copy from elsewhere, once it has passed a backup's checks, and brings its schema up to date. */
int store_open_copy(const char *path, struct store **out, struct error *error);

/* Adds all the records of such a copy, which replace those of the same id, or else none. It commits. */
int store_merge(struct store *store, const char *newer_path, struct error *error);

/* How many rows this connection has written. A commit that changes nothing leaves it as it is. */
int64_t store_rows_written(const struct store *store);
