/* A target's runs in the database: the facts of its attempt as they come, the account of that, and the run
 * that it is a part of. */
#pragma once

#include "capture/targets/targets.h"
#include "storage/database/runs.h"

/* Makes the target's health too. ask_arrays is as in struct job_owner, and gets the target. */
void chronicle_open(struct target *target, void (*ask_arrays)(void *target, const char *agent));
void chronicle_close(struct target *target);

/* Goes on with an attempt that the last process left. */
int chronicle_resume(struct target *target, const char *attempt, const char *run, struct error *error);

/* Call this every second. */
void chronicle_review(struct target *target);

/* The id of the target's latest run, or NULL. */
const char *chronicle_run(const struct target *target);

/* Stores the account as it is now, if it has changed. */
void chronicle_update(struct target *target);

/* All that the target's runs have spent since the service started. */
int64_t chronicle_total_ms(const struct target *target, enum heading heading);

/* Brings a run up to date, if it is a target's latest, and returns that target or NULL. */
struct target *chronicles_update(const struct targets *targets, const char *run);

/* Fails for a run that has not ended. */
int chronicles_forget(struct targets *targets, const char *id, struct error *error);

/* incidents.c */

struct incident_archive incidents_archive_for(struct target *target);

/* thinning.c */

/* Soon looks for what there is to do, and from then on every hour. */
void thinning_wake(struct targets *targets);
void thinning_stop(struct targets *targets);

/* For an attempt that is live. False if it is busy with another. */
bool thinning_pack(struct targets *targets, const char *attempt);
