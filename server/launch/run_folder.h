/* A run's private, temporary folder. It goes when pathprof ends, even by SIGKILL. */
#pragma once

#include "server/launch/companion.h"

struct run_folder {
    char *path; /* real */
    struct companion sweeper;
};

/* Signals must be blocked, and no thread may have started. */
int run_folder_make(struct run_folder *folder, struct error *error);
void run_folder_remove(struct run_folder *folder);
