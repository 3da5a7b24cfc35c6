/* A trace's times are in picoseconds. */
#pragma once

#include "core/base/words.h"

static inline json_t *json_ps_as_ms(double ps)
{
    return json_ms(ps / 1e9);
}

#define DURATION_PS(ps) DURATION((ps) / 1e9)
