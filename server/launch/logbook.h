/* The recording of a run, as it is written to the run's folder. */
#pragma once

#include <pthread.h>

#include "health/recording/file.h"

/* Starts as {0}. */
struct logbook {
    char *path;
    struct recording_writer *writer;
    pthread_mutex_t lock;
};

/* The run begins now. */
int logbook_open(struct logbook *logbook, const char *folder, struct error *error);

/* Any thread may call this. The context is the logbook. */
void logbook_add(void *context, const char *lines);

/* Ends the recording with a wait status, which was seen at that wall time. Lines that come later are dropped.
 */
int logbook_close(struct logbook *logbook, int status, int64_t at_ms, struct error *error);
void logbook_clear(struct logbook *logbook);
