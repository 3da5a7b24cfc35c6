/* Whether one host's steps have turned slow and stayed so. Steps are taken a stretch at a time, because a
 * single one says little about a loop that runs ahead of its devices. A stretch is either slow or teaches
 * what is usual. The agent tells of a long step up to a second after its end, so a stretch waits that long
 * before it is judged. */
#pragma once

#include "health/cause.h"

/* Some steps in a row. Starts as {0}. */
struct stretch {
    int64_t began_ms, ended_ms; /* monotonic */
    double steps, ms;
    double long_steps, long_lost_ms; /* those among them that were dealt with one by one */
    struct profile time;
};

/* Starts as {0}. */
struct pace {
    struct stretch usual; /* the older, the less it weighs */
    double peak_ms;       /* a step of the slowest stretch that passed as usual; it fades too */

    struct unjudged {
        struct stretch stretch;
        struct profile pauses; /* what its long steps have added */
    } open, closed;
    int64_t judged_ms;        /* the end of the stretch before those */
    double between_pauses_ms; /* a step, as the agent has timed it */

    struct stretch slow; /* all since the job turned slow, with the time of the latest weighing most */
    int slow_stretches;  /* 0 while it is not */
    double slow_ms;      /* the mean step of the latest of them, since the first has normal steps too */
};

enum pace_news {
    PACE_NO_NEWS,
    PACE_SLOW,  /* `slow` has grown */
    PACE_USUAL, /* it has ended, or has lasted so long that it is the usual pace now */
};

void pace_add_time(struct pace *pace, const struct profile *time);

/* Keeps long steps that have been dealt with from making their stretch a slow one. */
void pace_add_pause(struct pace *pace, const struct long_steps *steps, int64_t ended_ms,
                    const struct profile *spent, const struct profile *usual);

enum pace_news pace_add_steps(struct pace *pace, int64_t steps, double ms, int64_t began_ms,
                              int64_t ended_ms);

/* Drops the open stretch, which a trace or a compilation has spoilt. */
void pace_skip(struct pace *pace, int64_t until_ms);

/* Makes the slow steps the usual ones. */
void pace_accept(struct pace *pace);

/* 0 until a stretch has passed. */
double pace_usual_ms(const struct pace *pace);

/* Whether the latest steps seem slow, though they may not have been judged yet. */
bool pace_seems_slow(const struct pace *pace);

/* Why the slow steps take longer than usual ones. */
struct cause pace_find_cause(const struct pace *pace);
