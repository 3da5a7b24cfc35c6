/* What the rest of pathprof asks of trace files. Nothing here is shared between calls, so any thread
 * may call it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "analysis/export/perfetto.h"

/* What is known of some of a trace's hosts. */
struct survey;

#define AUTO_SURVEY AUTO(survey_release)

/* Reads every event of one host's file, and borrows the input to do so. Fails with ERROR_EMPTY_TRACE for
 * 0 bytes, ERROR_CORRUPT_TRACE for what is not a whole XSpace, or with the code of the input's own error.
 * The message names the file. A file without events is no error. */
int survey_read(const char *file_name, struct input *input, struct survey **out, struct error *error);

/* Takes other. Hosts give the same digest in any order, and the cost of adding one does not grow with
 * their number. */
void survey_merge(struct survey *into, struct survey *other);

void survey_free(struct survey *survey);
void survey_release(struct survey **variable);

/* A digest is the summary, and what a comparison needs besides. Digests are stored, so their form is
 * kept. With expect_devices the job is known to run on accelerators. Nothing more can be merged into
 * the survey afterwards. Fails with ERROR_EMPTY_TRACE if no host has an event. */
int digest_make(struct survey *survey, bool expect_devices, json_t **out, struct error *error);

/* What a comparison needs of a run, given its public document. */
json_t *digest_of_run(const json_t *run);

/* The public summary. */
json_t *digest_summary(const json_t *digest);

/* Adds the findings that make a trace misleading to an array of warnings. */
void digest_add_warnings(const json_t *digest, json_t *warnings);

/* How a trace differs from a base: in its mean step, and in the host's work, scopes and ops that account for
 * it. */
json_t *digest_compare(const json_t *digest, const json_t *base);

/* The same for two arrays of digests, each the runs of one job. Neither may be empty. */
json_t *digests_compare(const json_t *digests, const json_t *bases);

enum gate {
    GATE_PASSED,
    GATE_SLOWER,
    GATE_UNDECIDED,
};

/* Whether a comparison of those digests, with the warnings of their reading added, shows a step that is
 * slower by more than so much. Unless it passes, the error says why, and if it is undecided, what would
 * settle it. */
enum gate gate_judge(const json_t *comparison, const json_t *digests, const json_t *bases,
                     double most_percent, struct error *why);
