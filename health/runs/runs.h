/* A run, as a function of its attempts. An attempt here is what judge_attempt() gives, and may have been
 * stored long ago. */
#pragma once

#include "health/judge/judge.h"

/* Whether an attempt goes on with the run whose last attempt is given. That can become true as it goes on. */
bool run_is_continued(const json_t *last, const json_t *attempt);

/* The public document. The attempts are in order, and at least one. */
json_t *run_join(const json_t *attempts);

/* Reads a file. One that is cut short says so. */
int run_read(const char *path, json_t **run, struct error *error);

/* Marks the run of a recording that is cut short. */
void run_mark_partial(json_t *run);

/* Adds `headings` and `findings` to the comparison of two runs' steps, and tells of them in its verdict. */
void run_add_changes(json_t *comparison, const json_t *run, const json_t *base);

/* For this room: adds a row to those that are ranked by the size of a key's number, the largest first. */
void run_rank_row(json_t *rows, json_t *row, const char *key);
