/* A run in order of time. It is cut into a fixed number of slices, each with its headings, steps and samples,
 * so its size does not grow with the run, and any stretch of it can be drawn without asking again. */
#pragma once

#include "health/judge/judge.h"

struct timeline;

#define AUTO_TIMELINE AUTO(timeline_release)

/* The run is what run_join() gives, and must outlast the timeline. */
struct timeline *timeline_new(const json_t *run);
void timeline_release(struct timeline **timeline);

/* Takes the run's attempts, oldest first. The time of one that is left out is unknown. */
void timeline_add(struct timeline *timeline, const struct recording *attempt);

/* The public document. Its incidents are those that the recordings show, and it has no traces. */
json_t *timeline_to_json(const struct timeline *timeline);

/* That document, of the file that run_read() made the run of. */
int timeline_read(const char *path, const json_t *run, json_t **out, struct error *error);
