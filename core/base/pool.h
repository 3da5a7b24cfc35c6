/* Threads for slow work. They start when needed and leave when idle. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "core/base/calls.h"

struct pool;

struct pool *pool_new(size_t most_threads);

/* Any thread may call this. */
void pool_run(struct pool *pool, callback *work, void *context);

/* Waits for all work to end. */
void pool_free(struct pool *pool);
