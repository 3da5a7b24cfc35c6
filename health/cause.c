#include "health/cause.h"

#include <math.h>

#include "core/base/text.h"

struct comparison {
    const struct profile *spent, *usual;
    double lost_ms;
};

static double excess_at(const struct comparison *times, const struct portion *portion)
{
    return portion->ms - profile_at(times->usual, portion->place).ms;
}

static bool is_on_host(const struct place *place)
{
    return !place_awaits_devices(place) && place->activity != ACTIVITY_COMPILE;
}

/* The loop's place that has grown most among those of one sort. total_ms gets the growth of them all. */
static struct cause grown_most(const struct comparison *times, bool (*is_of_sort)(const struct place *),
                               double *total_ms)
{
    struct cause worst = {0};

    *total_ms = 0;
    FOREACH_PORTION(portion, times->spent) {
        const double ms = excess_at(times, portion);

        if (!place_is_of_loop(portion->place) || !is_of_sort(portion->place))
            continue;
        *total_ms += ms;
        if (ms > worst.ms)
            worst = (struct cause){.place = portion->place, .ms = ms};
    }
    return worst;
}

/* Samples are also late on a busy machine, so the thread must have been busier than it usually is. */
static const struct place *find_gil_holder(const struct comparison *times)
{
    const struct profile *spent = times->spent, *usual = times->usual;
    const struct place *holder = NULL;
    double most = 0.15;

    if (spent->ms <= 0 || spent->late_ms < 0.6 * times->lost_ms)
        return NULL;
    FOREACH_PORTION(portion, spent) {
        const double usual_load = usual->ms > 0 ? profile_at(usual, portion->place).cpu_ms / usual->ms : 0;
        const double rise = portion->cpu_ms / spent->ms - usual_load;

        if (!place_is_of_loop(portion->place) && rise > most) {
            holder = portion->place;
            most = rise;
        }
    }
    return holder;
}

static double time_of_thread(const struct profile *profile, const char *thread)
{
    double ms = 0;

    FOREACH_PORTION(portion, profile) {
        ms += text_equal(portion->place->thread, thread) ? portion->ms : 0;
    }
    return ms;
}

/* Other threads are not sampled all the time, so the one that was seen most shows what the whole is. */
static double share_of_sightings(const struct profile *profile, const struct place *place)
{
    double whole_ms = 0;

    FOREACH_PORTION(portion, profile) {
        if (!place_is_of_loop(portion->place))
            whole_ms = fmax(whole_ms, time_of_thread(profile, portion->place->thread));
    }
    return profile_at(profile, place).ms / whole_ms;
}

/* A thread that has not been seen before may be new, or may just not have been among those that were sent. */
static double rise_at(const struct comparison *times, const struct place *place)
{
    if (time_of_thread(times->usual, place->thread) <= 0)
        return 0.3;
    return share_of_sightings(times->spent, place) - share_of_sightings(times->usual, place);
}

/* The busy thread's place that has risen most, leaving out one line; or NULL. */
static const struct place *find_likeliest(const struct comparison *times, double waited_ms,
                                          const char *but_source)
{
    const struct place *likeliest = NULL;
    double most = -INFINITY;

    FOREACH_PORTION(portion, times->spent) {
        const struct place *place = portion->place;

        if (place_is_of_loop(place) || place->activity == ACTIVITY_WAIT || portion->ms <= 0.4 * waited_ms ||
            text_equal(place->source, but_source))
            continue;
        if (rise_at(times, place) > most) {
            likeliest = place;
            most = rise_at(times, place);
        }
    }
    return likeliest;
}

/* A thread that sleeps for ever is at its line during every wait. So the thread that the loop waited for is
 * the one that was at a line more than it usually is, unless it is the only one that was busy. */
static void find_awaited_threads(const struct comparison *times, struct cause *cause)
{
    const struct place *first = find_likeliest(times, cause->ms, NULL);
    const struct place *second = first ? find_likeliest(times, cause->ms, first->source) : NULL;

    cause->threads[0] = first;
    cause->threads[1] = second && rise_at(times, first) <= rise_at(times, second) + 0.2 ? second : NULL;
}

/* The loop's own call into C can keep the sampler out as well, but that uses the processor. */
static bool stood_still(const struct comparison *times)
{
    return times->spent->blind_ms - times->usual->blind_ms >= 0.5 * times->lost_ms &&
           times->spent->cpu_ms - times->usual->cpu_ms < 0.25 * times->lost_ms;
}

static struct cause blame_host(const struct comparison *times, struct cause cause)
{
    const double gc_ms = times->spent->gc_ms - times->usual->gc_ms;
    const struct place *holder = find_gil_holder(times);

    if (gc_ms > 0 && gc_ms >= 0.5 * cause.ms)
        return (struct cause){CAUSE_GC, cause.place, .ms = gc_ms};
    /* While one thread keeps all others out, the loop waits for that one wherever it stands. */
    if (cause.place && cause.place->activity == ACTIVITY_WAIT &&
        !(holder && times->spent->blind_ms >= 0.5 * times->lost_ms)) {
        cause.kind = CAUSE_WAIT;
        find_awaited_threads(times, &cause);
        if (cause.threads[0])
            return cause;
    }
    if (holder)
        return (struct cause){CAUSE_GIL, .threads = {holder},
                              .ms = fmin(times->spent->late_ms, times->lost_ms)};
    if (stood_still(times))
        return (struct cause){CAUSE_STARVED, .ms = times->lost_ms};
    if (cause.place && cause.kind != CAUSE_WAIT)
        cause.kind = CAUSE_LINE;
    return cause;
}

struct cause cause_find_on_host(const struct profile *spent, const struct profile *usual)
{
    const struct comparison times = {spent, usual, spent->ms};
    double total_ms;

    return blame_host(&times, grown_most(&times, is_on_host, &total_ms));
}

struct cause cause_find(const struct profile *spent, const struct profile *usual)
{
    const struct comparison times = {spent, usual, spent->ms - usual->ms};
    const double half_ms = times.lost_ms / 2;
    double host_ms, devices_ms;
    const struct cause own = blame_host(&times, grown_most(&times, is_on_host, &host_ms));
    struct cause waiting = grown_most(&times, place_awaits_devices, &devices_ms);

    if (times.lost_ms <= 0)
        return (struct cause){0};
    if (profile_share_of(spent, ACTIVITY_COMPILE) * spent->ms >= 0.3 * times.lost_ms)
        return (struct cause){CAUSE_COMPILE};
    if (own.kind == CAUSE_GIL || own.kind == CAUSE_STARVED || (own.kind && fmax(own.ms, host_ms) >= half_ms))
        return own;
    if (!waiting.place || devices_ms < half_ms)
        return (struct cause){0};

    const bool is_new = waiting.place->activity == ACTIVITY_DEVICE && usual->count > 0 &&
                        profile_share(usual, waiting.place) < 0.01;

    waiting.kind = is_new ? CAUSE_NEW_WAIT : CAUSE_DEVICES;
    return waiting;
}

bool cause_is_on_host(const struct cause *cause)
{
    return cause->kind >= CAUSE_LINE;
}

const char *cause_source(const struct cause *cause)
{
    if (cause->threads[0] && !cause->threads[1] && *cause->threads[0]->source)
        return cause->threads[0]->source;
    return cause->place ? cause->place->source : "";
}

static struct words describe_wait(const struct cause *cause)
{
    const struct place *first = cause->threads[0], *second = cause->threads[1];
    struct words words;

    if (!first)
        TEXT_PRINT(words.text, "a wait for a lock or a queue in %s", LINE(cause->place));
    else if (!second)
        TEXT_PRINT(words.text, "a wait in %s, while thread %s is in %s", LINE(cause->place), first->thread,
                   LINE(first));
    else
        TEXT_PRINT(words.text, "a wait in %s, while thread %s is in %s and thread %s in %s",
                   LINE(cause->place), first->thread, LINE(first), second->thread, LINE(second));
    return words;
}

/* A thread that holds the GIL in C can only be seen once it has let go, and may have moved on by then. */
static bool is_idle(const struct place *place)
{
    return place->activity == ACTIVITY_WAIT || text_ends(place->inside, "sleep");
}

struct words cause_describe(const struct cause *cause)
{
    const struct place *place = cause->place;
    struct words words = {"something that the recorder cannot see"};

    if (cause->kind == CAUSE_WAIT)
        return describe_wait(cause);
    if (cause->kind == CAUSE_LINE && *place->inside && *place->source)
        TEXT_PRINT(words.text, "%s, which calls %s", LINE(place), place->inside);
    else if (cause->kind == CAUSE_LINE)
        TEXT_PRINT(words.text, "%s", LINE(place));
    else if (cause->kind == CAUSE_DEVICES || cause->kind == CAUSE_NEW_WAIT)
        TEXT_PRINT(words.text, "%s for the devices in %s",
                   cause->kind == CAUSE_DEVICES ? "waiting" : "a new wait", LINE(place));
    else if (cause->kind == CAUSE_GIL)
        TEXT_PRINT(words.text, "waiting for the GIL, which thread %s holds %s %s", cause->threads[0]->thread,
                   is_idle(cause->threads[0]) ? "just before it gets to" : "in", LINE(cause->threads[0]));
    else if (cause->kind == CAUSE_GC)
        TEXT_PRINT(words.text, "Python's garbage collector%s%s", place ? ", set off in " : "",
                   place ? LINE(place) : "");
    else if (cause->kind == CAUSE_STARVED)
        TEXT_PRINT(words.text, "a standstill of the whole process");
    else if (cause->kind == CAUSE_COMPILE)
        TEXT_PRINT(words.text, "compiling");
    return words;
}

const char *cause_advice(const struct cause *cause)
{
    static const char *const advice[] = {
        [CAUSE_UNKNOWN] = "Take a trace, and compare it with one of normal steps.",
        [CAUSE_DEVICES] = "No host's own code explains that, so compare a trace with an earlier one.",
        [CAUSE_NEW_WAIT] = "Fetch that result less often, or a step later, so that the loop can run ahead.",
        [CAUSE_STARVED] =
            "Check whether the host is short of processors or memory, or the job was suspended.",
        [CAUSE_COMPILE] = "Keep shapes and static arguments the same.",
        [CAUSE_LINE] = "Make that line faster, or move it to a background thread.",
        [CAUSE_WAIT] = "Speed up the work that the loop waits for, or let it run further ahead.",
        [CAUSE_GIL] = "Move that work to another process, or into a library that releases the GIL.",
        [CAUSE_GC] = "Call gc.freeze() after the set-up, or keep fewer Python objects alive.",
    };

    return advice[cause->kind];
}
