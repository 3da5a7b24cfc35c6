/* Where one host's time went: a sum that can be added to, scaled and subtracted from. */
#pragma once

#include "health/places.h"

enum {
    PROFILE_PLACES = 20
};

/* Starts as {0}. When it is full, the smallest place gives way. */
struct profile {
    double ms, gc_ms, cpu_ms;
    double late_ms, blind_ms; /* in which samples came late, and in which none could be taken */
    size_t count;
    struct portion {
        const struct place *place;
        float ms, cpu_ms;
    } portions[PROFILE_PLACES];
};

#define FOREACH_PORTION(item, profile)                       \
    for (const struct portion *(item) = (profile)->portions; \
         (item) < (profile)->portions + (profile)->count; (item)++)

struct profile profile_of(const struct spending *time, struct places *places);

/* What normal steps would have spent in place of some long ones. */
struct profile profile_of_usual(const struct long_steps *steps, struct places *places);

/* With a negative factor this subtracts, but nothing goes below 0. */
void profile_add(struct profile *profile, const struct profile *other, double factor);

/* The same shares of another length of time. */
struct profile profile_scaled(const struct profile *profile, double ms);

/* Zeros for a place that it lacks. */
struct portion profile_at(const struct profile *profile, const struct place *place);

/* Parts of the whole time, from 0 to 1. Only the loop counts towards the last three. */
double profile_share(const struct profile *profile, const struct place *place);
double profile_share_of(const struct profile *profile, enum activity activity);
double profile_share_awaiting_devices(const struct profile *profile);
double profile_share_on_host(const struct profile *profile);

/* Puts the largest portion first. */
void profile_sort(struct profile *profile);
