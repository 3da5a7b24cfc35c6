#pragma once

#include "core/base/loop.h"

/* Counts SIGINT and SIGTERM as the loop turns. */
struct signals {
    int descriptor;
    struct watch watch;
    int count; /* so far */
};

/* Call it before any thread starts. */
int signals_watch(struct signals *signals, struct loop *loop, struct error *error);
