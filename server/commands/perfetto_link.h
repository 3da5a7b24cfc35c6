#pragma once

#include "server/commands/signals.h"

/* Prints a link that opens the file in Perfetto, and offers the file on loopback until it has been
 * fetched or a signal comes. */
int perfetto_link_serve(const char *path, int port, struct loop *loop, const struct signals *signals,
                        struct error *error);
