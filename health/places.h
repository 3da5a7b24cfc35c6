/* One copy of each place that a job's hosts have named, so that places compare by address and cost a large
 * job no more than a small one. */
#pragma once

#include "health/record.h"

/* Starts as {0}. */
struct places {
    struct kept_place *first;
};

/* It lasts until places_clear(). Once there are too many, a new place keeps only its activity. */
const struct place *places_keep(struct places *places, const struct place *place);
void places_clear(struct places *places);

/* Whether the thread waits for a result, or launches a program, which waits while the devices are behind. */
bool place_awaits_devices(const struct place *place);

static inline bool place_is_of_loop(const struct place *place)
{
    return !*place->thread;
}
