/* Turns the alerts of one webhook into traces. */
#pragma once

#include "capture/triggers/budget.h"

struct alert {
    const char *name;       /* alertname */
    const char *target;     /* or NULL for the request's */
    const char *occurrence; /* the same each time that this firing is sent */
    bool resolved, is_test;
};

struct webhook {
    const json_t *request;
    struct placement placement;
    int64_t cooldown_ms;
    json_t *traces;  /* gains the document of each trace that is taken */
    json_t *skipped; /* gains {reason, message, alertname, target} for each other alert */
    json_t *served;  /* an empty object at first: the targets that this webhook has traced */
};

/* Fails only if the database does, so that the sender tries again. */
int alerts_handle(struct budget *budget, const struct webhook *webhook, const struct alert *alert,
                  struct error *error);
