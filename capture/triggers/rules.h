/* Rules take traces by themselves: every so often, or when a job's steps turn slow. All of this
 * belongs to the engine's thread. */
#pragma once

#include "capture/engine/engine.h"

struct target;

/* Reads the stored rules, and brings them in line with --rules. */
int rules_load(struct engine *engine, struct error *error);
void rules_free(struct engine *engine);

/* After each commit. */
void rules_settle(struct engine *engine, bool committed);

/* Gives the rule's document, and 1 if it is new or 0 if the same one was there. */
int rules_add(struct engine *engine, const json_t *body, json_t **out, struct error *error);
int rules_remove(struct engine *engine, const char *name, struct error *error);
json_t *rules_to_json(const struct engine *engine);

bool rules_watch_steps(const struct target *target);

/* Takes the lengths of a job's latest steps, oldest first. */
void rules_observe_steps(struct target *target, const json_t *steps_ms);
