#include "capture/results/queue.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <time.h>

#include "core/base/clock.h"
#include "core/base/pool.h"

#define MB(count) (INT64_C(count) << 20)

/* The first file of a trace may use all the memory, and further ones only the shared part of it. So
 * there is room for a newcomer however many files the others have. */
#define ALL_MEMORY MB(208)
#define SHARED_MEMORY MB(128)
#define MOST_MEMORY_FOR_A_FILE MB(64)

enum {
    MOST_LOCAL_READS = 8, /* of one trace at once, and no more than there are cores */
    MOST_REMOTE_READS = 16,
    MOST_THREADS = 4096, /* memory is the limit; this one must not be, since a dead disk keeps its threads */
    STOP_CHECK_NS = 50000000, /* between two looks at whether a reading is cancelled or overdue */
};

struct reading_queue {
    struct pool *pool;
    size_t most_local_reads;
    pthread_mutex_t lock; /* guards what follows, and the counts of every entry */
    TAILQ_HEAD(, entry) entries;
    int64_t memory;
};

/* One trace in the queue. */
struct entry {
    struct reading_queue *queue;
    const struct reading *reading;
    size_t next, under_way;
    int64_t memory;
    pthread_cond_t changed;
    TAILQ_ENTRY(entry) link;

    atomic_bool stopped;
    pthread_mutex_t result_lock; /* guards the two below */
    struct survey *survey;
    struct error error;
};

/* One file being read. It is an input itself, so that every read can be refused once the trace is stopped. */
struct file_read {
    struct input guarded;
    struct input *input;
    struct entry *entry;
    size_t index;
};

struct reading_queue *reading_queue_new(void)
{
    struct reading_queue *queue = NEW(struct reading_queue);
    cpu_set_t cores = {0};

    sched_getaffinity(0, sizeof cores, &cores);
    queue->most_local_reads = MIN(MAX(CPU_COUNT(&cores), 2), MOST_LOCAL_READS);
    queue->pool = pool_new(MOST_THREADS);
    pthread_mutex_init(&queue->lock, NULL);
    TAILQ_INIT(&queue->entries);
    return queue;
}

void reading_queue_free(struct reading_queue *queue)
{
    if (!queue)
        return;
    pool_free(queue->pool);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static int64_t memory_for(const struct entry *entry, size_t index)
{
    return MIN(MB(2) + 4 * MIN(entry->reading->sizes[index], MOST_MEMORY_FOR_A_FILE), MOST_MEMORY_FOR_A_FILE);
}

/* The first reason to stop is the one that is reported. */
static void stop(struct entry *entry, const struct error *error)
{
    if (!entry->stopped)
        entry->error = *error;
    entry->stopped = true;
}

static int read_unless_stopped(struct input *guarded, uint64_t offset, void *out, size_t size,
                               struct error *error)
{
    const struct file_read *read = CONTAINER_OF(guarded, struct file_read, guarded);

    if (read->entry->stopped)
        return FAIL(error, ERROR_INTERRUPTED, "reading was stopped");
    return read->input->read(read->input, offset, out, size, error);
}

static int survey_file(struct file_read *read, struct survey **out, struct error *error)
{
    const struct xplane_files *files = read->entry->reading->files;
    AUTO_INPUT struct input *input = NULL;

    if (files->open(files->context, read->index, &input, error) < 0)
        return FAIL_IN(error, "%s", files->names[read->index]);
    read->input = input;
    read->guarded = (struct input){input->size, read_unless_stopped};
    return survey_read(files->names[read->index], &read->guarded, out, error);
}

static void read_file(struct file_read *read)
{
    struct entry *entry = read->entry;
    const struct reading *reading = entry->reading;
    struct survey *survey = NULL;
    struct error error;
    const bool failed = survey_file(read, &survey, &error) < 0;

    pthread_mutex_lock(&entry->result_lock);
    if (failed && !entry->stopped && !(reading->skip && reading->skip(reading->context, read->index, &error)))
        stop(entry, &error);
    if (survey && entry->survey)
        survey_merge(entry->survey, survey);
    else if (survey)
        entry->survey = survey;
    pthread_mutex_unlock(&entry->result_lock);
}

static bool is_cancelled(const struct reading *reading)
{
    return reading->cancelled && *reading->cancelled;
}

static bool wants_a_turn(const struct entry *entry)
{
    const struct reading *reading = entry->reading;

    return !entry->stopped && !is_cancelled(reading) && entry->next < reading->files->count &&
           entry->under_way < (reading->remote ? MOST_REMOTE_READS : entry->queue->most_local_reads);
}

/* The trace whose turn it is, or NULL if memory has to be freed first. */
static struct entry *choose(const struct reading_queue *queue)
{
    struct entry *entry, *fewest = NULL;

    TAILQ_FOREACH(entry, &queue->entries, link) {
        if (!wants_a_turn(entry))
            continue;
        if (entry->under_way == 0 && queue->memory + memory_for(entry, entry->next) <= ALL_MEMORY)
            return entry;
        if (!fewest || entry->under_way < fewest->under_way)
            fewest = entry;
    }
    return fewest && queue->memory + memory_for(fewest, fewest->next) <= SHARED_MEMORY ? fewest : NULL;
}

static void count_memory(struct entry *entry, int64_t change)
{
    entry->memory += change;
    entry->queue->memory += change;
}

static void run_read(void *context);

static void give_turns(struct reading_queue *queue)
{
    for (struct entry *entry; (entry = choose(queue));) {
        struct file_read *read = NEW(struct file_read);

        *read = (struct file_read){.entry = entry, .index = entry->next++};
        entry->under_way++;
        count_memory(entry, memory_for(entry, read->index));
        TAILQ_REMOVE(&queue->entries, entry, link);
        TAILQ_INSERT_TAIL(&queue->entries, entry, link);
        pool_run(queue->pool, run_read, read);
    }
}

static void run_read(void *context)
{
    AUTO_FREE struct file_read *read = context;
    struct entry *entry = read->entry;
    struct reading_queue *queue = entry->queue;

    read_file(read);
    pthread_mutex_lock(&queue->lock);
    entry->under_way--;
    count_memory(entry, -MIN(memory_for(entry, read->index), entry->memory));
    give_turns(queue);
    if (entry->under_way == 0)
        pthread_cond_signal(&entry->changed);
    pthread_mutex_unlock(&queue->lock);
}

static void stop_if_due(struct entry *entry)
{
    const struct reading *reading = entry->reading;
    struct error error;

    if (is_cancelled(reading))
        error_set(&error, ERROR_INTERRUPTED, "reading was cancelled");
    else if (reading->deadline_ms && clock_now_ms() >= reading->deadline_ms)
        error_set(&error, ERROR_TIMEOUT, "reading took too long");
    else
        return;
    pthread_mutex_lock(&entry->result_lock);
    stop(entry, &error);
    pthread_mutex_unlock(&entry->result_lock);

    /* A read that hangs on a dead disk must not keep the other traces waiting. */
    count_memory(entry, -entry->memory);
}

static void wait_a_moment(struct entry *entry)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + STOP_CHECK_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + STOP_CHECK_NS) % 1000000000;
    pthread_cond_clockwait(&entry->changed, &entry->queue->lock, CLOCK_MONOTONIC, &until);
}

static bool is_done(const struct entry *entry)
{
    return entry->under_way == 0 && (entry->stopped || entry->next == entry->reading->files->count);
}

int reading_queue_read(struct reading_queue *queue, const struct reading *reading, struct survey **out,
                       struct error *error)
{
    struct entry entry = {queue, reading, .changed = PTHREAD_COND_INITIALIZER,
                          .result_lock = PTHREAD_MUTEX_INITIALIZER};

    pthread_mutex_lock(&queue->lock);
    TAILQ_INSERT_TAIL(&queue->entries, &entry, link);
    while (!is_done(&entry)) {
        stop_if_due(&entry);
        give_turns(queue);
        wait_a_moment(&entry);
    }
    TAILQ_REMOVE(&queue->entries, &entry, link);
    give_turns(queue);
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_destroy(&entry.changed);
    pthread_mutex_destroy(&entry.result_lock);
    if (entry.stopped) {
        survey_free(entry.survey);
        *error = entry.error;
        return -1;
    }
    *out = entry.survey;
    return 0;
}
