/* The Python tracer's events: "$FILE:LINE FUNCTION", or "$MODULE FUNCTION" for one written in C. FILE is
 * only the last part of a path, so whose code it is must be judged from that. LINE is the function's first.
 */
#pragma once

#include "analysis/xspace/hlo.h"
#include "core/model/callee.h"

enum frame_kind {
    FRAME_UNKNOWN, /* the user's, unless a library called it */
    FRAME_USERS,
    FRAME_LIBRARY,
    FRAME_BUILTIN,  /* written in C; what it calls back may be the user's, as with next() */
    FRAME_WRAPPER,  /* a library's, but it only passes the call on */
    FRAME_PROFILER, /* JAX's or pathprof's own work for the trace */
    FRAME_WAIT,
    FRAME_COMPILE,
};

struct python_frame {
    enum frame_kind kind;
    const char *function, *source;
    enum callee callee;
};

/* The HLO names the user's files in full. The strings are kept in texts. */
struct python_frame python_frame_of(const char *event, const struct hlo_store *store, struct texts *texts);
