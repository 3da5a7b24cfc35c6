/* A run from a file, which this service did not follow. */
#pragma once

#include "capture/targets/targets.h"

/* Starts as {0}. */
struct run_import {
    json_t *attempts, *run;
    struct buffer *facts; /* packed, one for each attempt */
    size_t count;
};

/* It blocks, and any thread may call it. Errors call the file `name`. */
int run_import_read(const char *path, const char *name, struct run_import *import, struct error *error);

/* 1 if it is new. If the service has that run already, it gives 0, and `run` is the service's. */
int run_import_store(struct targets *targets, struct run_import *import, struct error *error);
void run_import_clear(struct run_import *import);
