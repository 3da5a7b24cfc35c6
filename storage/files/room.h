/* The floor of free space. Traces often share a disk with the job's checkpoints, so pathprof writes none that
 * would leave less. Any thread may call the checks, and they block. */
#pragma once

#include <stdint.h>

#include "core/base/error.h"

/* A tenth of each disk, and at most 5 GiB. */
#define ROOM_USUAL_FLOOR (-1)

/* In bytes, for the whole process. Call it before any thread starts. */
void room_set_floor(int64_t bytes);

/* Fails with ERROR_STORAGE if the disk of a real path, which need not exist yet, is below the floor. */
int room_check(const char *path, struct error *error);

/* The same, for an open file that is about to grow. path is for the message. */
int room_check_file(int file, const char *path, size_t more_bytes, struct error *error);
