/* Why some steps took longer: what is left of their time once a normal step's is subtracted. */
#pragma once

#include "health/profile.h"
#include "health/words.h"

enum cause_kind {
    CAUSE_UNKNOWN,
    CAUSE_DEVICES,  /* the loop waited longer for them, or through them for another host */
    CAUSE_NEW_WAIT, /* it waited for them at a line where it did not before */
    CAUSE_STARVED,  /* the whole process stood still */
    CAUSE_COMPILE,
    /* Those from here on lie in the host's own code. */
    CAUSE_LINE,
    CAUSE_WAIT, /* for another thread */
    CAUSE_GIL,
    CAUSE_GC,
};

struct cause {
    enum cause_kind kind;
    const struct place *place;      /* of the loop, or NULL */
    const struct place *threads[2]; /* that may be behind it; the second only if the first is in doubt */
    double ms;                      /* that it accounts for */
};

/* usual is what normal steps would have spent instead. */
struct cause cause_find(const struct profile *spent, const struct profile *usual);

/* The same, but leaving out compiling and waits for the devices. Here usual is another host's profile, scaled
 * to the same length, or an empty one. */
struct cause cause_find_on_host(const struct profile *spent, const struct profile *usual);

bool cause_is_on_host(const struct cause *cause);

/* The line to look at, or "". */
const char *cause_source(const struct cause *cause);

/* What completes "the time goes to". */
struct words cause_describe(const struct cause *cause);

/* A sentence that says what to try. */
const char *cause_advice(const struct cause *cause);
