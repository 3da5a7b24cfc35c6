/* Reads what the recorder sends; docs/recorder-protocol.md has the wire. A record travels in a poll, and a
 * refused poll would cut the job off from its traces. So nothing in it is refused: what is over a limit is
 * cut, and what has the wrong type counts as left out. Texts are mended in the JSON, and borrowed from it. */
#pragma once

#include <jansson.h>

#include "health/record.h"

/* To record_free(). */
struct record *record_read(json_t *json);
void record_free(struct record *record);

/* The answer's `threads`; free() out->all. */
void record_read_threads(json_t *answer, struct threads *out);
void record_read_arrays(json_t *answer, struct arrays *out);
const char *record_read_sentence(json_t *object, const char *key);
