/* One side of a comparison: the mean of one or more traces of a job. Its strings are the digests'. */
#pragma once

#include "analysis/changes.h"
#include "analysis/passes/noise.h"

enum {
    BREAKDOWN_COMPUTE,
    BREAKDOWN_COLLECTIVE,
    BREAKDOWN_COPY,
    BREAKDOWN_IDLE,
    BREAKDOWN_PARTS,
};

extern const char *const breakdown_parts[BREAKDOWN_PARTS];

struct side {
    const json_t *digests;
    size_t count;
    const json_t *digest, *summary; /* of the trace whose step is nearest to the mean */

    /* Each of these is true only of all the traces. */
    bool has_steps, has_breakdown;

    double step_ms, phase_ms, parts_ms[BREAKDOWN_PARTS];
    struct stored_ops work, lines, scopes, host_work;
};

/* Release 1.0 stored no mean, and knew ops only by name. A side that is set against one of its digests does
 * the same. */
struct side side_of(const json_t *digests, bool as_old);
void side_clear(struct side *side);

/* Of two mean steps. The noise and the worst are NAN if the traces cannot tell. */
struct difference {
    double ms;
    double noise_ms; /* how large it may be if nothing changed */
    double worst_ms; /* how much slower the job may really be */
    bool is_large;   /* too large to call no change, significant or not */
};

struct difference sides_difference(const struct side *now, const struct side *base);
