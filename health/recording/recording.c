#include "health/recording/recording.h"

#include <math.h>
#include <sys/param.h>

#include "core/base/clock.h"

enum {
    MOST_SAMPLES = 65536, /* an hour's are 36,000 */
    MOST_RECENT_SAMPLES = 40000,
    MOST_MARKS = 4 * MOST_SAMPLES,
    MOST_SIGHTINGS = 16384,
    MOST_GAUGES = 8192,
    LEAST_SAMPLES_TO_DOUBT = 30,
    MOST_DISAGREEMENT_PERCENT = 25,
    WAIT_MS = 10000,
    WAIT_FACTOR = 5,
    WINDOW_MS = 40000, /* with its slack, the samples just fit in an array of 512 */
    OLD_SAMPLES = 6000,
    COARSE_SAMPLES = 2000,
    COARSE_RECENT_SAMPLES = 600, /* only unthinned ones tell which steps make a call */
};

const char *const presence_names[SEEN_COUNT] = {"starting", "enrolled", "closing", "left",  "hung_up",
                                                "silent",   "aside",    "moved",   "missed"};
const char *const checkpoint_event_names[CHECKPOINT_EVENT_COUNT] = {"save", "saved", "restored"};
const char *const exit_kind_names[EXIT_KIND_COUNT] = {"unseen", "status", "exception", "interrupt", "signal"};
const char *const part_off_names[OFF_COUNT] = {"recorder", "stacks", "devices", "steps", "device_memory"};
const char *const thread_role_names[THREAD_ROLE_COUNT] = {"thread", "loop", "child", "late_fork"};

struct recording *recording_new(void)
{
    struct recording *recording = NEW(struct recording);

    recording->id = recording->target = recording->job = "";
    return recording;
}

static void host_free(struct recorded_host *host)
{
    for (size_t i = 0; i < host->program_count; i++)
        free(host->programs[i].marks);
    for (size_t i = 0; i < host->stacks.count; i++)
        free((char *)host->stacks.all[i].name);
    free(host->stacks.all);
    free(host->samples);
    free(host->sightings);
    free(host->programs);
    free(host->compilations);
    free(host->gauges);
    free(host->checkpoints);
    free(host->exceptions);
    free(host->files);
    free((void *)host->nodes);
    free(host);
}

void recording_release(struct recording **recording)
{
    if (!*recording)
        return;
    HASH_CLEAR(hh, (*recording)->by_agent);
    for (size_t i = 0; i < (*recording)->host_count; i++)
        host_free((*recording)->hosts[i]);
    free((void *)(*recording)->hosts);
    paths_clear(&(*recording)->paths);
    free(TAKE(*recording));
}

struct recorded_host *recording_find(const struct recording *recording, const char *agent)
{
    struct recorded_host *host;

    HASH_FIND_STR(recording->by_agent, agent, host);
    return host;
}

/* Of items in order of time, each of which begins with its time. */
static size_t first_after(const void *items, size_t count, size_t size, int64_t at_ms)
{
    size_t low = 0;

    while (low < count) {
        const size_t middle = low + (count - low) / 2;

        if (*(const int64_t *)((const char *)items + middle * size) <= at_ms)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define FIRST_AFTER(items, count, at_ms) first_after(items, count, sizeof *(items), at_ms)

size_t host_sample_after(const struct recorded_host *host, int64_t at_ms)
{
    return FIRST_AFTER(host->samples, host->sample_count, at_ms);
}

const struct gauge *host_gauge_at(const struct recorded_host *host, int64_t at_ms)
{
    const size_t at = FIRST_AFTER(host->gauges, host->gauge_count, at_ms - 1);

    return host->gauge_count ? &host->gauges[MIN(at, host->gauge_count - 1)] : NULL;
}

size_t program_mark_after(const struct program *program, int64_t at_ms)
{
    return FIRST_AFTER(program->marks, program->mark_count, at_ms);
}

int64_t program_count_at(const struct program *program, int64_t at_ms)
{
    const size_t after = program_mark_after(program, at_ms);

    return after ? program->marks[after - 1].count : 0;
}

bool samples_are_contradicted(int64_t count, double sampled_percent, double shown_percent)
{
    return count >= LEAST_SAMPLES_TO_DOUBT &&
           fabs(sampled_percent - shown_percent) > MOST_DISAGREEMENT_PERCENT;
}

double ms_per_launch(const struct mark *first, const struct mark *last)
{
    return (double)MAX(last->at_ms - first->at_ms, 1) / (double)MAX(last->count - first->count, 1);
}

bool program_waited_before(const struct program *program, size_t mark)
{
    const struct mark *marks = program->marks;

    return mark > 0 && mark < program->mark_count && marks[mark].at_ms - marks[mark - 1].at_ms >= WAIT_MS &&
           ms_per_launch(&marks[mark - 1], &marks[mark]) >=
               WAIT_FACTOR * ms_per_launch(marks, &marks[program->mark_count - 1]);
}

/* Bounds */

#define DROP(items, count, from, until)                                                          \
    do {                                                                                         \
        if ((until) > (from)) {                                                                  \
            memmove((items) + (from), (items) + (until), ((count) - (until)) * sizeof *(items)); \
            (count) -= (until) - (from);                                                         \
        }                                                                                        \
    } while (0)

/* Once is not enough: what comes at a steady beat would fall in with the draws. */
static uint64_t scramble(uint64_t number)
{
    return (number ^ number >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

/* One of two neighbours stands for both, chosen with the chance of its weight. Shares then stay true, to
 * about half a point. The draw goes by the run's own time, so the same facts always give the same account. */
static void merge(struct sample *into, const struct sample *next, uint64_t elapsed_ms)
{
    const int32_t ms = into->ms + next->ms;
    const uint64_t draw = scramble(scramble(elapsed_ms)) >> 32;
    struct sample merged = (int64_t)(draw % (uint64_t)MAX(ms, 1)) < into->ms ? *into : *next;

    merged.cpu_ms = into->cpu_ms + next->cpu_ms;
    merged.saw_program = into->saw_program || next->saw_program;
    merged.saw_op = into->saw_op || next->saw_op;
    merged.end_ms = next->end_ms;
    merged.ms = ms;
    *into = merged;
}

static void thin_samples(struct recorded_host *host, size_t old)
{
    size_t kept = 1;
    uint64_t elapsed_ms = 0;

    for (size_t i = 1; i < old; i++) {
        struct sample *last = &host->samples[kept - 1];
        const struct sample *next = &host->samples[i];

        elapsed_ms += (uint64_t)next->ms;
        if (next->end_ms - (last->end_ms - last->ms) <= host->resolution_ms &&
            next->end_ms - next->ms == last->end_ms)
            merge(last, next, elapsed_ms);
        else
            host->samples[kept++] = *next;
    }
    DROP(host->samples, host->sample_count, kept, old);
}

/* The first few tell when the loop began, the last when it ended, and two when it stood still. */
static void thin_marks(struct program *program, int64_t before_ms, int64_t resolution_ms)
{
    const size_t old = program_mark_after(program, before_ms);
    size_t kept = MIN(old, 4);
    bool ends_wait = false;

    for (size_t i = kept; i < old; i++) {
        const bool begins_wait = resolution_ms < INT64_MAX && program_waited_before(program, i + 1);

        if (i + 1 == old || ends_wait || begins_wait ||
            program->marks[i + 1].at_ms - program->marks[kept - 1].at_ms > resolution_ms)
            program->marks[kept++] = program->marks[i];
        ends_wait = begins_wait;
    }
    DROP(program->marks, program->mark_count, kept, old);
}

static void thin_gauges(struct recorded_host *host)
{
    const size_t pairs = host->gauge_count / 4;

    for (size_t i = 0; i < pairs; i++)
        host->gauges[i] = host->gauges[2 * i + 1];
    DROP(host->gauges, host->gauge_count, pairs, 2 * pairs);
}

static void keep_window(struct recorded_host *host)
{
    const int64_t from_ms = host->until_ms - WINDOW_MS;
    const size_t samples = host_sample_after(host, from_ms),
                 sightings = FIRST_AFTER(host->sightings, host->sighting_count, from_ms),
                 gauges = FIRST_AFTER(host->gauges, host->gauge_count, from_ms);

    DROP(host->samples, host->sample_count, 0, samples);
    DROP(host->sightings, host->sighting_count, 0, sightings);
    DROP(host->gauges, host->gauge_count, 0, gauges);
    for (size_t i = 0; i < host->program_count; i++)
        thin_marks(&host->programs[i], from_ms, INT64_MAX);
}

static size_t count_marks(const struct recorded_host *host)
{
    size_t count = 0;

    for (size_t i = 0; i < host->program_count; i++)
        count += host->programs[i].mark_count;
    return count;
}

static void thin_sightings(struct recorded_host *host)
{
    for (size_t i = 0; i < host->sighting_count / 2; i++)
        host->sightings[i] = host->sightings[2 * i + 1];
    host->sighting_count /= 2;
}

static void thin_old(struct recorded_host *host, size_t old, int64_t about)
{
    const int64_t before_ms = host->samples[old - 1].end_ms;

    host->resolution_ms = MIN((before_ms - host->samples[0].end_ms) / about + 1, HOUR_MS);
    host->thinned_until_ms = MAX(host->thinned_until_ms, before_ms);
    thin_samples(host, old);
    for (size_t i = 0; i < host->program_count; i++)
        thin_marks(&host->programs[i], before_ms, host->resolution_ms);
}

void recording_coarsen(struct recording *recording)
{
    for (size_t i = 0; i < recording->host_count; i++) {
        struct recorded_host *host = recording->hosts[i];

        if (host->sample_count > 2 * (size_t)COARSE_SAMPLES)
            thin_old(host, host->sample_count - COARSE_RECENT_SAMPLES, COARSE_SAMPLES);
        while (host->gauge_count > COARSE_SAMPLES / 4)
            thin_gauges(host);
        while (host->sighting_count > COARSE_SAMPLES / 2)
            thin_sightings(host);
    }
}

void host_thin_out(struct recorded_host *host)
{
    if (!host->is_whole && host->sample_count && host->samples[0].end_ms < host->until_ms - WINDOW_MS * 5 / 4)
        keep_window(host);
    if (host->gauge_count >= MOST_GAUGES)
        thin_gauges(host);
    if (host->sighting_count >= MOST_SIGHTINGS)
        thin_sightings(host);
    if (host->sample_count >= MOST_SAMPLES ||
        (host->sample_count % 256 == 1 && count_marks(host) >= MOST_MARKS)) {
        const size_t recent =
            MIN(host->sample_count, count_marks(host) >= MOST_MARKS ? 1000 : MOST_RECENT_SAMPLES);

        thin_old(host, MAX(host->sample_count - recent, 1), OLD_SAMPLES);
        /* Only made-up facts have so many gaps that they cannot be thinned. */
        if (host->sample_count >= MOST_SAMPLES - MOST_SAMPLES / 8)
            DROP(host->samples, host->sample_count, 0, (size_t)MOST_SAMPLES / 4);
    }
}
