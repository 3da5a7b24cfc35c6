/* Reads the recorder's answers to questions; docs/recording.md has the wire. Nothing in one is refused: what
 * is over a limit is cut, and what has the wrong type counts as left out. Texts are mended in the JSON, and
 * borrowed from it. */
#pragma once

#include "health/job.h"

/* free() out->all. */
void answer_read_threads(json_t *answer, struct threads *out);
void answer_read_arrays(json_t *answer, struct arrays *out);
const char *answer_read_sentence(json_t *object, const char *key);
