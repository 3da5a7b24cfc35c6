/* What a line of the user's spends its time in, where that decides what would help. */
#pragma once

#include <stdbool.h>

enum callee {
    CALLEE_OTHER,
    CALLEE_THREADS, /* it waits for other threads or processes, as for a loader that prefetches */
    CALLEE_GRAIN,
    CALLEE_KERAS_DATA,
    CALLEE_NNX,
    CALLEE_EQUINOX,
    CALLEE_ORBAX,
    CALLEE_ORBAX_WAIT, /* for a save that would else have gone on in the background */
    CALLEE_KERAS_SAVE,
    CALLEE_SERIALIZER,
    CALLEE_OWN_SAVE,
    CALLEE_RESTORE,
    CALLEE_UNSEEN,
    CALLEE_COUNT,
};

/* A trace names a library's function only by the last part of its file's name, here without .py. */
enum callee callee_of(const char *module, const char *function);

/* Or restores. */
static inline bool callee_saves(enum callee callee)
{
    return callee >= CALLEE_ORBAX && callee <= CALLEE_RESTORE;
}

/* What would help, or NULL if nothing is particular to it. */
const char *callee_advice(enum callee callee);

#define ADVICE_CALLBACKS "Take jax.debug.print and other callbacks out of the step, or run them less often."
