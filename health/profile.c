#include "health/profile.h"

#include <math.h>
#include <stdlib.h>

static void add_portion(struct profile *profile, const struct place *place, double ms, double cpu_ms)
{
    struct portion *smallest = profile->portions;

    for (struct portion *portion = profile->portions; portion < profile->portions + profile->count;
         portion++) {
        if (portion->place == place) {
            portion->ms = (float)fmax(portion->ms + ms, 0);
            portion->cpu_ms = (float)fmax(portion->cpu_ms + cpu_ms, 0);
            return;
        }
        smallest = portion->ms < smallest->ms ? portion : smallest;
    }
    if (ms > 0 && profile->count < PROFILE_PLACES)
        smallest = &profile->portions[profile->count++];
    else if (ms <= smallest->ms)
        return;
    *smallest = (struct portion){place, (float)ms, (float)cpu_ms};
}

struct profile profile_of(const struct spending *time, struct places *places)
{
    struct profile profile = {time->ms, time->gc_ms, time->cpu_ms, time->late_ms, time->blind_ms};

    for (const struct spent *spent = time->places; spent < time->places + time->place_count; spent++)
        add_portion(&profile, places_keep(places, &spent->place), spent->ms, spent->cpu_ms);
    return profile;
}

struct profile profile_of_usual(const struct long_steps *steps, struct places *places)
{
    const struct spending *time = &steps->time;
    struct profile profile = {fmax(time->ms - steps->lost_ms, 0), .cpu_ms = time->usual_cpu_ms};

    for (const struct spent *spent = time->places; spent < time->places + time->place_count; spent++)
        add_portion(&profile, places_keep(places, &spent->place), spent->usual_ms, spent->usual_cpu_ms);
    return profile;
}

void profile_add(struct profile *profile, const struct profile *other, double factor)
{
    profile->ms = fmax(profile->ms + factor * other->ms, 0);
    profile->gc_ms = fmax(profile->gc_ms + factor * other->gc_ms, 0);
    profile->late_ms = fmax(profile->late_ms + factor * other->late_ms, 0);
    profile->blind_ms = fmax(profile->blind_ms + factor * other->blind_ms, 0);
    profile->cpu_ms = fmax(profile->cpu_ms + factor * other->cpu_ms, 0);
    FOREACH_PORTION(portion, other) {
        add_portion(profile, portion->place, factor * portion->ms, factor * portion->cpu_ms);
    }
}

/* Less than a microsecond is nothing, which keeps every quotient within the range of a float. */
static double part_of(const struct profile *profile, double ms)
{
    return profile->ms >= 1e-3 ? ms / profile->ms : 0;
}

struct profile profile_scaled(const struct profile *profile, double ms)
{
    struct profile scaled = {0};

    profile_add(&scaled, profile, part_of(profile, ms));
    scaled.ms = ms;
    return scaled;
}

struct portion profile_at(const struct profile *profile, const struct place *place)
{
    FOREACH_PORTION(portion, profile) {
        if (portion->place == place)
            return *portion;
    }
    return (struct portion){place};
}

double profile_share(const struct profile *profile, const struct place *place)
{
    return fmin(part_of(profile, profile_at(profile, place).ms), 1);
}

double profile_share_of(const struct profile *profile, enum activity activity)
{
    double ms = 0;

    FOREACH_PORTION(portion, profile) {
        ms += place_is_of_loop(portion->place) && portion->place->activity == activity ? portion->ms : 0;
    }
    return fmin(part_of(profile, ms), 1);
}

double profile_share_awaiting_devices(const struct profile *profile)
{
    return fmin(profile_share_of(profile, ACTIVITY_DEVICE) + profile_share_of(profile, ACTIVITY_DISPATCH), 1);
}

double profile_share_on_host(const struct profile *profile)
{
    return fmin(profile_share_of(profile, ACTIVITY_HOST) + profile_share_of(profile, ACTIVITY_WAIT) +
                    profile_share_of(profile, ACTIVITY_GC),
                1);
}

static int larger_first(const void *a, const void *b)
{
    const float x = ((const struct portion *)a)->ms, y = ((const struct portion *)b)->ms;

    return (x < y) - (x > y);
}

void profile_sort(struct profile *profile)
{
    qsort(profile->portions, profile->count, sizeof *profile->portions, larger_first);
}
