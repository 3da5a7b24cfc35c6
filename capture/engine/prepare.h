#pragma once

#include "capture/targets/drivers/driver.h"
#include "storage/files/files.h"

/* Readies a trace's location, so that the job is not disturbed for a trace that could not be kept.
 * Where the job picks the folder, folders_before gets the ones that are there now. It blocks. */
int prepare_location(struct files *files, const struct plan *plan, json_t *warnings, json_t **folders_before,
                     struct error *error);
