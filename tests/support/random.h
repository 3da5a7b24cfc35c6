#pragma once

#include <stdint.h>

/* Seeded, so that a failure can be repeated. */
uint64_t random_below(uint64_t *seed, uint64_t limit);
