/* What the name of an event or of a stat means to us. It is decided once for each name, so that no event
 * needs a string compared. */
#pragma once

#include "core/base/text.h"

#include <stdbool.h>

enum role {
    ROLE_NONE,

    /* Events. A file can have any number of names of the first four kinds. */
    ROLE_FRAME,    /* a call that the Python tracer saw */
    ROLE_COMPILER, /* a part of the compiler's work */
    ROLE_OP_END,   /* an op on a CPU is done */
    ROLE_RUNTIME,  /* some other work of JAX or XLA */
    ROLE_DISPATCH, /* a call of a jitted function */
    ROLE_TRACE,    /* JAX traces a function */
    ROLE_LOWER,
    ROLE_COMPILE,
    ROLE_FIRST_RUN, /* of a program, in the call that compiled or loaded it */
    ROLE_WAIT,      /* the host waits for a result */
    ROLE_UPLOAD,    /* the host puts an array on a device */
    ROLE_LAUNCH,    /* the host starts work on an accelerator */
    ROLE_SAMPLE,    /* of the main thread's stack, by the agent's recorder */
    ROLE_RUN_PART,  /* a CPU's thread runs ops, until one of them has to be waited for */
    ROLE_POOL,      /* a thread pool's note, which is recorded even after the trace has stopped */
    ROLE_COPY_KERNEL,
    ROLE_COLLECTIVE_KERNEL,
    ROLE_BARRIER, /* a TPU waits for the other chips to start a program */
    ROLE_DROPPED, /* also a stat */

    /* Stats of events. */
    ROLE_HLO_OP,
    ROLE_HLO_MODULE,
    ROLE_PROGRAM_ID,
    ROLE_RUN_ID,
    ROLE_DEVICE_ORDINAL,
    ROLE_STEP_NUM,
    ROLE_KERNEL_PATH,
    ROLE_FUNCTION,
    ROLE_SAMPLE_KIND,
    ROLE_CALLEE,
    ROLE_SAMPLED_DEVICES,
    ROLE_GIL_WAIT,
    ROLE_ALLOCATOR,
    ROLE_PEAK_BYTES,
    ROLE_RESERVED_BYTES,
    ROLE_ALLOCATED_BYTES,
    ROLE_AVAILABLE_BYTES,

    /* Stats that all events of a TPU op share. */
    ROLE_CATEGORY,
    ROLE_OP_PATH,
    ROLE_SOURCE,
    ROLE_SOURCE_STACK,
    ROLE_SHAPE,
    ROLE_FLOPS,
    ROLE_BYTES_ACCESSED,
    ROLE_ACCESSES,

    /* Stats of planes. */
    ROLE_START_TIME,
    ROLE_STOP_TIME,
    ROLE_OPTIONS,
    ROLE_PEAK_TERAFLOPS,
    ROLE_PEAK_GIGABYTES,

    /* The profiler's own bookkeeping, from here on. */
    ROLE_INTERNAL,
    ROLE_PRODUCER,
    ROLE_CONSUMER,
    ROLE_RUNTIME_FILE,
    ROLE_COUNT,
};

/* Some of the compiler's events end in their program's name: "layout (jit_step)". */
#define COMPILER_PASS_MARK " (jit_"

enum role role_of_event(const char *name);
enum role role_of_stat(const char *name);
