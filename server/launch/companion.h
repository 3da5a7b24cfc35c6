/* A tiny process that does one thing for pathprof. It holds no descriptor but a socket to pathprof, which
 * ends when pathprof does. */
#pragma once

#include <sys/types.h>

#include "core/base/error.h"

struct companion {
    pid_t pid; /* 0 unless it has started */
    int socket;
};

/* Call it before any thread starts. The name is for ps, and keeps `pkill pathprof` away from it. */
int companion_start(struct companion *companion, const char *name, void (*body)(int socket, void *context),
                    void *context, struct error *error);
void companion_end(struct companion *companion);

/* As fork(), and each side gets its end of a socket that keeps messages apart and closes on exec. */
pid_t fork_with_socket(int *socket, struct error *error);
