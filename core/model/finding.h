/* A finding: one loss of time or one doubt, from a trace or from a recording. No second is in two. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "core/base/json.h"

struct finding {
    const char *code;
    bool misleading;  /* the trace may give a wrong idea, so it also gets a warning */
    double percent;   /* of the time that was judged; 0 if it has no such cost */
    const char *host; /* this and the next may be NULL */
    const char *source;
    const char *advice; /* one sentence, as is the claim; it may be "" */
    const char *claim;
    double lost_ms; /* in a recording */
};

/* Starts as {0}, and has its own copies of the findings' texts. */
struct findings {
    struct finding *all;
    size_t count;
};

/* The format makes the claim. */
void findings_add(struct findings *findings, struct finding finding, const char *format, ...) PRINTF(3);
void findings_vadd(struct findings *findings, struct finding finding, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* The costliest first. Those without a cost come last, the gravest doubt foremost. */
void findings_rank(struct findings *findings);

/* How much reason it gives to doubt the rest: 0 for none, up to 3. */
int finding_doubt(const struct finding *finding);

/* The first with that code, or NULL. */
const struct finding *findings_find(const struct findings *findings, const char *code);

void findings_remove(struct findings *findings, size_t at);
json_t *findings_to_json(const struct findings *findings);
void findings_clear(struct findings *findings);
