#pragma once

#include "capture/results/verification.h"

/* Readies a trace's location, and may add warnings to it. It blocks. Where the job might pick the folder,
 * earlier gets the ones that are there now. A folder that is in use is ERROR_NAME_TAKEN. */
int prepare_location(const struct verifier *verifier, struct trace *trace, struct earlier_folders *earlier,
                     struct error *error);
