#pragma once

#include <stdbool.h>

#include "core/base/error.h"

struct listener {
    int socket;
    bool on_loopback;
    char url[320]; /* with the real port, if 0 was asked for */
};

/* Binds HOST:PORT and listens. Unless beyond_loopback, any other address is refused. */
int listener_open(const char *address, bool beyond_loopback, struct listener *out, struct error *error);
