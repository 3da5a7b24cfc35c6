/* The stored form of a trace's analysis. Databases keep digests for ever: add members freely, and raise
 * the version to change the meaning of one.
 *
 *   version       DIGEST_VERSION
 *   summary       the public summary, less top_ops
 *   ops           the largest by self time, each an array in the order of enum digest_op_field
 *   op_count      how many different ops ran, which may be more
 *   device_steps  the steps of all devices together, which turns an op's time into its time per step */
#pragma once

#include <jansson.h>
#include <math.h>

#define DIGEST_VERSION 1

enum digest_op_field {
    OP_NAME,
    OP_SELF_MS,
    OP_TOTAL_MS,
    OP_COUNT,
};

/* To the nanosecond. Adding 0 turns -0 into 0. */
static inline json_t *digest_ms(double ms)
{
    return json_real(round(ms * 1e6) / 1e6 + 0.0);
}

static inline json_t *digest_percent(double percent)
{
    return json_real(round(percent * 1e3) / 1e3 + 0.0);
}
