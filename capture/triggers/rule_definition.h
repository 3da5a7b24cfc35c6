/* What a rule says. It travels and is stored as clean JSON; the struct is a view of that. */
#pragma once

#include "capture/engine/config.h"

struct rule_definition {
    const char *name;
    json_t *trace;
    int64_t every_ms;  /* or 0 */
    json_t *slow_step; /* or NULL */
    int64_t cooldown_ms;
    double factor; /* these two are slow_step's */
    int64_t steps;
};

/* Gives the rule in clean form, with its defaults filled in. */
int rule_clean(const json_t *body, json_t **out, struct error *error);
struct rule_definition rule_view(const json_t *clean);

/* rule_clean(), and a check of the rule's trace against the service's settings. It can block. */
int rule_read(const struct engine_config *config, const json_t *body, json_t **out, struct error *error);

/* The file holds an array of rules, or {"rules": [...]}. They go into definitions, by name. */
int rule_read_file(const struct engine_config *config, const char *path, json_t *definitions,
                   struct error *error);
