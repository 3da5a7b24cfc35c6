#include "core/model/state.h"

#include "core/base/text.h"

/* An omitted cell refuses the event, so ended states need no row. */
static const enum trace_state next_state[TRACE_STATE_COUNT][TRACE_EVENT_COUNT] = {
    [TRACE_QUEUED] = {[ON_START] = TRACE_RUNNING,
                      [ON_STOP] = TRACE_CANCELLED,
                      [ON_CANCEL] = TRACE_CANCELLED,
                      [ON_ERROR] = TRACE_FAILED},
    [TRACE_RUNNING] =
        {[ON_STOP] = TRACE_COLLECTING, [ON_CANCEL] = TRACE_CANCELLED, [ON_ERROR] = TRACE_FAILED},
    [TRACE_COLLECTING] =
        {[ON_SUCCESS] = TRACE_SUCCEEDED, [ON_CANCEL] = TRACE_CANCELLED, [ON_ERROR] = TRACE_FAILED},
};

static const char *const names[TRACE_STATE_COUNT] = {"",          "queued", "running",  "collecting",
                                                     "succeeded", "failed", "cancelled"};

enum trace_state trace_state_after(enum trace_state state, enum trace_event event)
{
    return next_state[state][event];
}

bool trace_state_ended(enum trace_state state)
{
    return state >= TRACE_SUCCEEDED;
}

const char *trace_state_name(enum trace_state state)
{
    return names[state];
}

enum trace_state trace_state_named(const char *name)
{
    return text_index(name, names, TRACE_STATE_COUNT);
}
