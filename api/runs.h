/* What the handlers of runs share. */
#pragma once

#include "api/handler.h"
#include "health/recording/recording.h"

/* The run that the path names, up to date, and the query's base if it has one. AT_ENGINE. */
int runs_read_with_base(struct exchange *exchange, json_t **run, json_t **base);

/* Adds the facts of an item of store_recorded_attempts(). AT_HISTORY. */
int runs_read_recording(struct exchange *exchange, const json_t *attempt, struct recording *recording);

/* Has the reply saved under the run's target and the time at which it began. */
void runs_name_download(struct exchange *exchange, const json_t *run, const char *suffix);
