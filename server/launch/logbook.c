#include "server/launch/logbook.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "core/base/clock.h"
#include "core/base/text.h"

int logbook_open(struct logbook *logbook, const char *folder, struct error *error)
{
    *logbook =
        (struct logbook){text_format("%s/run" RECORDING_SUFFIX, folder), NULL, PTHREAD_MUTEX_INITIALIZER};
    if (recording_writer_new(logbook->path, &logbook->writer, error) < 0)
        return -1;
    logbook_add(logbook, words_of("began\t%" PRId64 "\n", clock_wall_ms()).text);
    return 0;
}

void logbook_add(void *context, const char *lines)
{
    struct logbook *logbook = context;

    pthread_mutex_lock(&logbook->lock);
    if (logbook->writer)
        recording_write(logbook->writer, lines);
    pthread_mutex_unlock(&logbook->lock);
}

int logbook_close(struct logbook *logbook, int status, int64_t at_ms, struct error *error)
{
    logbook_add(logbook, words_of("status\t%" PRId64 "\t%s\t%d\nend\t%" PRId64 "\n", at_ms,
                                  WIFSIGNALED(status) ? "signal" : "status",
                                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), at_ms)
                             .text);
    pthread_mutex_lock(&logbook->lock);

    struct recording_writer *writer = TAKE(logbook->writer);

    pthread_mutex_unlock(&logbook->lock);
    return recording_writer_close(writer, error);
}

void logbook_clear(struct logbook *logbook)
{
    struct error ignored;

    recording_writer_close(TAKE(logbook->writer), &ignored);
    free(TAKE(logbook->path));
}
