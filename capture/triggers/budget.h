/* Traces that no person asked for. Alerts and rules both come through here, so that together they
 * cannot flood a job. */
#pragma once

#include "capture/engine/state.h"

#define DEFAULT_COOLDOWN_MS (5 * MINUTE_MS)

/* Labels by which a periodic rule's traces are found again. */
#define TRIGGER_LABEL "trigger"
#define TRIGGER_SCHEDULE "schedule"

struct trigger {
    const json_t *request;
    const json_t *labels; /* added to the request's */
    enum trace_source source;
    struct target *target;
    int64_t last_fired_ms, cooldown_ms; /* a wall time, or 0 */
    bool compare;                       /* link the trace to the target's last baseline */
};

/* Starts a trace and gives its id, or says why not, in why's message too. */
enum skip automatic_start(const struct trigger *trigger, char id[TRACE_ID_SIZE], struct error *why);

/* Replaces the estimate of what an automatic trace would cost its job by what it did. */
void automatic_charge(const struct capture *capture);
