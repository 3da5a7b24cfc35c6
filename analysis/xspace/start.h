#pragma once

#include "core/base/input.h"

/* When a file says that its trace began, in Unix milliseconds. 0 if it does not say or cannot be read.
 * No event is read. */
int64_t xplane_start_ms(struct input *input);
