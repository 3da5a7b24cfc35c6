/* A temporary file for bytes that come in order, but have to be read at any offset. It has no name, so nobody
 * else can open it and no crash can leave it behind. */
#pragma once

#include "core/base/input.h"

struct spool;

#define AUTO_SPOOL AUTO(spool_release)

struct spool *spool_new(void);
void spool_release(struct spool **spool);

/* The first failure is kept for spool_finish(). */
void spool_write(struct spool *spool, uint64_t offset, const void *data, size_t size);

/* Gives what was written, gunzipped if it is gzip. */
int spool_finish(struct spool *spool, struct input **out, struct error *error);

/* $TMPDIR, or /tmp. */
const char *spool_folder(void);
