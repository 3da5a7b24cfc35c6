/* The stored form of a trace's analysis. Databases keep digests for ever: add members freely, and raise the
 * version to change the meaning of one.
 *
 *   version         DIGEST_VERSION
 *   summary         the public summary
 *   on_cpu          whether the devices are CPUs
 *   runs_per_step   of the main program; absent without steps
 *   noise           {margin_ms, phase_ms}, of passes/noise.h; absent for too few steps
 *   noise_ms        what release 1.1 wrote instead
 *   step_breakdown  of the mean step, whatever the summary's is of; absent without steps, as is the next
 *   host_work       [{name, source, ms}]: how long the devices wait for each of the host's tasks in a step
 *   beyond_steps    whether time is lost outside the whole steps, in a way that they do not show
 *   samples         {count, sampled_busy_percent, busy_percent}, of passes/samples.c; absent without any
 *   op_count        how many different ops ran
 *   work            ops, grouped by what they are; this and the next two are in the form of stored_ops.h
 *   lines           ops, grouped by scope and source
 *   scopes          ops, grouped by scope
 *
 * Release 1.0 wrote version 1. Its steps lasted as long as their markers, and it had:
 *
 *   summary       less top_ops and all that was added since
 *   ops           the largest by self time, each an array in the order of enum old_op_field
 *   op_count
 *   device_steps  the steps of all devices together, which turns an op's time into its time per step */
#pragma once

#include "core/base/json.h"

#define DIGEST_VERSION 2

enum old_op_field {
    OLD_OP_NAME,
    OLD_OP_SELF_MS,
    OLD_OP_TOTAL_MS,
    OLD_OP_COUNT,
};

static inline bool digest_is_old(const json_t *digest)
{
    return json_get_integer(digest, "version") < 2;
}
