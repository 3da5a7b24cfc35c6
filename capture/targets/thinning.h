/* Keeps the stored recordings small. Each is packed as it grows and once it has ended, and made coarse after
 * a week. Beyond a total size the oldest are made coarse sooner, and then dropped. Accounts are never
 * touched. One recording is worked on at a time, on another thread. */
#pragma once

#include "capture/targets/targets.h"
#include "storage/database/runs.h"

/* Soon looks for what there is to do, and from then on every hour. */
void thinning_wake(struct targets *targets);
void thinning_stop(struct targets *targets);

/* For an attempt that is live. False if it is busy with another. */
bool thinning_pack(struct targets *targets, const char *attempt);
