/* Rules take traces by themselves: every so often, or when a job's steps turn slow. */
#pragma once

#include "capture/triggers/budget.h"

struct rules;

/* Reads the stored rules, brings them in line with --rules, and begins to watch the targets' steps. */
int rules_new(struct budget *budget, struct rules **out, struct error *error);
void rules_free(struct rules *rules);

/* definition is from rule_read(), and the caller keeps its reference. Gives the rule's document, and returns
 * 1 if the rule is new or 0 if the same one was there. */
int rules_add(struct rules *rules, json_t *definition, json_t **out, struct error *error);
int rules_remove(struct rules *rules, const char *name, struct error *error);
json_t *rules_to_json(const struct rules *rules);
