/* The one queue through which trace files are read. It reads several at once, within a fixed amount of
 * memory, and gives the next turn to the trace that has the fewest files being read, so a small trace
 * never waits for a large one to end. Any thread may use it. */
#pragma once

#include <stdatomic.h>

#include "analysis/analysis.h"

struct reading {
    const struct xplane_files *files;
    const int64_t *sizes; /* of each file, in bytes, as far as they are known; they decide what fits */
    bool remote;          /* reading mostly waits for a network, so more files are read at once */
    int64_t deadline_ms;  /* on the monotonic clock, or 0 for none */
    const atomic_bool *cancelled; /* or NULL */

    /* Is told of each file that cannot be read, one at a time, and says whether to go on without it. May be
     * NULL. */
    bool (*skip)(void *context, size_t index, const struct error *error);
    void *context;
};

struct reading_queue;

struct reading_queue *reading_queue_new(void);

/* No reading may be under way. */
void reading_queue_free(struct reading_queue *queue);

/* Blocks until the files are read, and gives their survey, which is NULL if all were skipped. Fails with
 * ERROR_INTERRUPTED once cancelled, ERROR_TIMEOUT at the deadline, or the error of a file that was not
 * skipped. Even then it waits for the reads that are under way, but their memory no longer counts. */
int reading_queue_read(struct reading_queue *queue, const struct reading *reading, struct survey **out,
                       struct error *error);
