/* Traces that no person asked for. Alerts and rules both come through here, so that together they
 * cannot flood a job. */
#pragma once

#include "capture/engine/submit.h"
#include "capture/targets/targets.h"
#include "core/base/clock.h"

#define DEFAULT_COOLDOWN_MS (5 * MINUTE_MS)

/* Labels by which a periodic rule's traces are found again. */
#define TRIGGER_LABEL "trigger"
#define TRIGGER_SCHEDULE "schedule"

/* Why an automatic trace was not taken. */
enum skip {
    SKIP_NONE,
    SKIP_RESOLVED,
    SKIP_TEST,
    SKIP_REPEAT,
    SKIP_COOLDOWN,
    SKIP_AUTO_LIMIT,
    SKIP_TARGET_BUSY,
    SKIP_UNKNOWN_TARGET,
    SKIP_TARGET_UNREACHABLE,
    SKIP_REFUSED,
    SKIP_COUNT,
};

const char *skip_name(enum skip skip);

struct budget {
    struct targets *targets;
    uint64_t skipped[SKIP_COUNT];
};

struct trigger {
    const json_t *request;
    const struct placement *placement;
    const json_t *labels; /* added to the request's */
    enum trace_source source;
    struct target *target;
    int64_t last_fired_ms, cooldown_ms; /* a wall time, or 0 */
    bool compare;                       /* link the trace to the target's last baseline */
};

void budget_start(struct budget *budget, struct targets *targets);

/* Starts a trace and gives its id, or says why not, in why's message too. */
enum skip budget_spend(const struct trigger *trigger, char id[TRACE_ID_SIZE], struct error *why);
