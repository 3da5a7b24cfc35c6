/* Makes pathprof and the job one process to whoever signals them: the job gets each signal once, and pathprof
 * stops when the job does. They share a process group, so the terminal is the job's as it is. */
#pragma once

#include "core/base/loop.h"
#include "server/launch/child.h"
#include "server/launch/companion.h"

struct relay {
    struct child *child;
    struct companion witness;
    int descriptor;
    struct watch watch;
    int stop_signal; /* one that asked for a stop, which the job has yet to make */
    int job_ended;   /* for service_run() */
};

/* From here on only SIGKILL or a fault ends pathprof. Call it before any thread or process starts. */
void relay_block_signals(void);

/* Call it once the child is held, and before any thread starts. job_word is as for witness_start(). */
int relay_start(struct relay *relay, struct child *child, const char *job_word, struct loop *loop,
                struct error *error);
void relay_clear(struct relay *relay);
