/* The whole answer to "why?": the account of a job's last minute, and where that leaves a question open, what
 * a trace adds to it. */
#pragma once

#include "health/judge/judge.h"

struct diagnosis {
    json_t *document; /* public, and whole at any time */
    int64_t trace_ms; /* of the trace that would add to it, or 0 */
    bool has_account;
    struct open_question open;
    struct findings findings;
    json_t *programs;
    double busy_percent, period_ms, usual_ms;
};

/* The target is its public document, and the run, which may be NULL, too. It keeps nothing of these. */
struct diagnosis diagnosis_of(const json_t *target, const struct judgement *judgement, const json_t *run);
void diagnosis_clear(struct diagnosis *diagnosis);

/* The account's answer stands. */
void diagnosis_lack_trace(struct diagnosis *diagnosis, const char *why);

/* Whether an earlier trace is from before the devices slowed, if they have. */
bool diagnosis_is_base(const struct diagnosis *diagnosis, int64_t started_ms, const json_t *comparison);

struct evidence {
    const json_t *digest;
    const json_t *comparison; /* with an earlier trace of the run, or NULL */
    int64_t most_workers;     /* that were asked for on Pathways, else 0 */
};

void diagnosis_add_trace(struct diagnosis *diagnosis, const struct evidence *evidence);

/* Adds the costliest places in a summary's ops, as findings that share out at most left_percent of the time.
 * The devices work for busy_percent of that. */
void device_work_find(const json_t *summary, double busy_percent, double left_percent,
                      struct findings *findings);
