/* What a line of the user's spends its time in, where that decides what would help. */
#pragma once

enum callee {
    CALLEE_OTHER,
    CALLEE_THREADS, /* it waits for other threads or processes, as for a loader that prefetches */
    CALLEE_ORBAX,
    CALLEE_ORBAX_WAIT, /* for a save that would else have gone on in the background */
    CALLEE_NNX,
    CALLEE_EQUINOX,
    CALLEE_UNSEEN,
    CALLEE_COUNT,
};

/* A trace names a library's function only by the last part of its file's name, here without .py. */
enum callee callee_of(const char *module, const char *function);
