/* Whether memory keeps rising, and from which line. The line is the one whose arrays grew between two looks
 * at them: the largest is usually just the model. */
#include <math.h>
#include <stdlib.h>

#include "health/state.h"

enum {
    BETWEEN_LOOKS_MS = 1000,
    LEVEL_MS = 10000,
    MOST_LOOKS = 5, /* each holds the job's GIL */
};

/* Python's heap and the allocator's pools grow in a healthy job too. */
static const int64_t least_growth[MEMORY_KIND_COUNT] = {[MEMORY_DEVICE] = 32000000, [MEMORY_HOST] = 64000000};
static const char *const memory_names[MEMORY_KIND_COUNT] = {
    [MEMORY_DEVICE] = "Device", [MEMORY_HOST] = "Host"};

static int64_t bytes_in_use(const struct host_health *host, enum memory_kind kind)
{
    return kind == MEMORY_DEVICE ? host->memory.device_bytes : host->memory.host_bytes;
}

/* In bytes a millisecond. */
static double rate_of(const struct leak *leak)
{
    return (double)(leak->to.bytes - leak->from.bytes) / fmax((double)(leak->to.at_ms - leak->from.at_ms), 1);
}

static struct words describe_rise(const struct host_health *host, enum memory_kind kind,
                                  const struct leak *leak)
{
    const int64_t limit =
        kind == MEMORY_DEVICE ? host->memory.device_limit_bytes : host->memory.host_limit_bytes;
    const double steps = (double)(leak->to_step - leak->first_step);
    char each[64] = "", full[96] = "";
    struct words words;

    if (steps > 0 && leak->to.bytes > leak->first_bytes)
        TEXT_PRINT(each, ", %s a step", BYTES((double)(leak->to.bytes - leak->first_bytes) / steps));
    if (limit > leak->to.bytes && rate_of(leak) > 0)
        TEXT_PRINT(full, ", and at that rate is full in %s",
                   DURATION((double)(limit - leak->to.bytes) / rate_of(leak)));
    TEXT_PRINT(words.text, "rose from %s to %s in %s%s%s", BYTES(leak->from.bytes), BYTES(leak->to.bytes),
               DURATION(leak->to.at_ms - leak->from.at_ms), each, full);
    return words;
}

static void explain(const struct host_health *host, enum memory_kind kind)
{
    const struct leak *leak = &host->job->leaks[kind];
    struct words where;

    if (leak->line)
        TEXT_PRINT(where.text, "The arrays made in %s pile up. Look for a list or a cache that keeps them.",
                   LINE(leak->line));
    else if (leak->arrays_are_steady && kind == MEMORY_HOST)
        TEXT_PRINT(where.text,
                   "JAX's arrays do not account for it, so look for Python objects or NumPy arrays "
                   "that pile up, with tracemalloc.");
    else
        TEXT_PRINT(where.text, "GET /targets/%s/memory lists the arrays by line.", host->job->owner.target);
    incident_explain(leak->incident, leak->line ? leak->line->source : "", "%s memory%s %s. %s",
                     memory_names[kind], incident_describe_hosts(leak->incident, host->job->host_count).text,
                     describe_rise(host, kind, leak).text, where.text);
}

static void end(struct leak *leak)
{
    if (leak->incident)
        incident_end(leak->incident, leak->incident->last_ms);
    json_decref(leak->bytes_by_line);
    *leak = (struct leak){0};
}

void leak_end(struct job_health *job, const struct host_health *host)
{
    for (struct leak *leak = job->leaks; leak < job->leaks + MEMORY_KIND_COUNT; leak++)
        if (!host || leak->host == host->number)
            end(leak);
}

/* On Pathways a look at the arrays blocks the job, so only a user may ask for one. */
static bool wants_look(const struct job_health *job, const struct leak *leak)
{
    return !job->pathways && !leak->line && !leak->arrays_are_steady && leak->looks < MOST_LOOKS;
}

static void report(struct host_health *host, enum memory_kind kind)
{
    struct job_health *job = host->job;
    struct leak *leak = &job->leaks[kind];

    if (!leak->incident) {
        AUTO_FREE char *cause = job_name_cause(job, INCIDENT_MEMORY_GROWTH, memory_names[kind], "");

        leak->incident = incidents_open(&job->incidents, INCIDENT_MEMORY_GROWTH, cause, leak->from.at_ms);
        leak->incident->count++;
        leak->incident->lasting = true;
    }
    leak->incident->last_ms = leak->to.at_ms;
    incident_add_host(leak->incident, host->name);
    explain(host, kind);
}

/* The incident waits for two looks at the arrays, so that it opens with its line. */
static void follow(struct host_health *host, enum memory_kind kind, struct level from, struct level now)
{
    struct job_health *job = host->job;
    struct leak *leak = &job->leaks[kind];

    if (!leak->host)
        *leak = (struct leak){
            .host = host->number, .from = from, .first_bytes = now.bytes, .first_step = host->step_count};
    leak->to = now;
    leak->to_step = host->step_count;
    if (!wants_look(job, leak) || leak->looks >= 2)
        report(host, kind);
    if (wants_look(job, leak)) {
        leak->looks++;
        job->owner.ask_arrays(job->owner.context, host->agent);
    }
}

/* A rise is over once memory has stopped growing, and not as soon as it grows less evenly. */
static bool has_levelled_off(const struct leak *leak, struct level now)
{
    return (double)(now.bytes - leak->to.bytes) < rate_of(leak) * (double)(now.at_ms - leak->to.at_ms) / 4 &&
           now.at_ms >= leak->to.at_ms + LEVEL_MS;
}

static void take_reading(struct host_health *host, enum memory_kind kind, struct level now)
{
    struct leak *leak = &host->job->leaks[kind];
    const bool is_followed = leak->host == host->number;
    struct level from;
    const bool is_rising = trend_is_rising(&host->trends[kind], least_growth[kind], &from);

    if (is_rising && (is_followed || !leak->host))
        follow(host, kind, from, now);
    else if (is_rising && leak->incident)
        incident_add_host(leak->incident, host->name);
    else if (is_followed && has_levelled_off(leak, now))
        end(leak);
}

void leak_on_record(struct host_health *host, bool traced)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        const struct level now = {clock_now_ms(), bytes_in_use(host, kind)};

        /* A trace and a compiler both take host memory, and leave some of it behind. */
        if (host->step_count <= WARM_UP_STEPS || (kind == MEMORY_HOST && (traced || host->compiled)))
            trend_excuse(&host->trends[kind]);
        else if (now.bytes > 0 && trend_add(&host->trends[kind], now))
            take_reading(host, kind, now);
    }
}

static void compare_looks(struct host_health *host, enum memory_kind kind, const struct arrays *arrays)
{
    struct leak *leak = &host->job->leaks[kind];
    const double expected = rate_of(leak) * (double)(clock_now_ms() - leak->looked_ms);
    double most = 0.4 * expected;

    for (const struct array_line *line = arrays->lines; line < arrays->lines + arrays->line_count; line++) {
        const double growth = (double)(line->bytes - json_get_integer(leak->bytes_by_line, line->source));

        if (*line->source && growth > most) {
            most = growth;
            leak->line =
                places_keep(&host->job->places, &(struct place){line->function, line->source, "", ""});
        }
    }
    leak->arrays_are_steady =
        !leak->line && (double)(bytes_in_use(host, kind) - leak->looked_bytes) > expected / 2;
}

void leak_on_arrays(struct host_health *host, const struct arrays *arrays)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        struct leak *leak = &host->job->leaks[kind];

        if (leak->host != host->number || leak->line)
            continue;
        if (!leak->bytes_by_line) {
            leak->bytes_by_line = json_object();
            leak->looked_ms = clock_now_ms();
            leak->looked_bytes = bytes_in_use(host, kind);
            for (size_t i = 0; i < arrays->line_count; i++)
                json_object_set_new(leak->bytes_by_line, arrays->lines[i].source,
                                    json_integer(arrays->lines[i].bytes));
        } else if (clock_now_ms() >= leak->looked_ms + BETWEEN_LOOKS_MS) {
            compare_looks(host, kind, arrays);
            report(host, kind);
        }
    }
}

const struct leak *leak_current(const struct job_health *job)
{
    for (const struct leak *leak = job->leaks; leak < job->leaks + MEMORY_KIND_COUNT; leak++)
        if (leak->incident)
            return leak;
    return NULL;
}
