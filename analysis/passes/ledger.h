/* Where a process's time went. Each moment of the average device goes to one use, so the uses add up to the
 * wall time. Findings take their shares out of one such ledger, and so cannot count a second twice. */
#pragma once

#include "analysis/timeline/blame.h"

enum use {
    USE_COMPUTE,
    USE_COLLECTIVE,
    USE_COPY,
    USE_SYNC, /* host work that the devices' own would have hidden, had the host not waited for them first */
    USE_HOST, /* the rest of their wait for work, in a usual step */
    USE_GAPS, /* idle time that is nobody's fault, or that may be an artefact of the trace */
    USE_COMPILE, /* their wait while JAX traces or compiles */
    USE_PAUSE,   /* what a spike takes beyond a usual step, or the user's code at an end of the trace */
    USE_STALL,
    USE_SLACK,   /* the rest of the job's step, on a host that is done sooner */
    USE_UNKNOWN, /* a wait at an end of the trace, for nothing that it shows */
    USE_COUNT,
};

/* Starts as {0}. */
struct ledger {
    double wall, uses[USE_COUNT];
    struct usage usage; /* the same time, by what the devices ran */
};

/* Adds so many times the other. */
void ledger_mix(struct ledger *ledger, double times, const struct ledger *other);

static inline double ledger_percent(const struct ledger *ledger, enum use use)
{
    return ledger->wall > 0 ? 100 * ledger->uses[use] / ledger->wall : 0;
}

/* The time in which the devices had no program to run. */
static inline double ledger_starved(const struct ledger *ledger)
{
    return ledger->wall - usage_busy(ledger->usage) - ledger->usage.running;
}

/* Takes up to so much from these uses, one after the other, and says how much they had. */
#define USES(...) ((const enum use[]){__VA_ARGS__, USE_COUNT})
double ledger_take(struct ledger *ledger, double wanted, const enum use *uses);

/* A trace is its whole steps, or without steps the time from its first op to its last, and what lies around
 * them. */
enum part {
    PART_STEPS,
    PART_HEAD,
    PART_TAIL,
    PART_COUNT,
};

#define BOOKS_IDLE_ROWS 12

/* In picoseconds. Starts as {0}. */
struct books {
    struct page {
        struct ledger ledger;
        struct causes idle;      /* what the host did while the devices had no work */
        struct causes pauses;    /* the part of that which is USE_PAUSE */
    } parts[PART_COUNT], judged; /* the parts that the findings are of, together */

    struct causes host; /* of USE_HOST and USE_SYNC; only their proportions count */
    double host_ps;     /* what those are proportions of */
    struct causes stall;
    struct cause wait; /* the longest wait for a result */

    struct spikes {
        size_t count, period; /* the steps from each spike to the next, if that never varies */
        double longest_ps;
        double starved_ps, collective_ps; /* beyond a usual step's */
    } spikes;
};

void books_keep(struct books *books, struct process *process);

/* Moves a part's causes to the judged page, and adds its ledger there. */
void books_judge(struct books *books, enum part part);
void books_clear(struct books *books);
