/* The states that a trace goes through, and each of its hosts with it. */
#pragma once

#include <stdbool.h>

enum trace_state {
    TRACE_NO_STATE,
    TRACE_QUEUED,
    TRACE_RUNNING,
    TRACE_COLLECTING,
    TRACE_SUCCEEDED,
    TRACE_FAILED,
    TRACE_CANCELLED,
    TRACE_STATE_COUNT,
};

enum trace_event {
    ON_START,
    ON_STOP,
    ON_CANCEL,
    ON_SUCCESS,
    ON_ERROR,
    TRACE_EVENT_COUNT
};

/* TRACE_NO_STATE if the state refuses the event. */
enum trace_state trace_state_after(enum trace_state state, enum trace_event event);

bool trace_state_ended(enum trace_state state);
const char *trace_state_name(enum trace_state state);
enum trace_state trace_state_named(const char *name);
