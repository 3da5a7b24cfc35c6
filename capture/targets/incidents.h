/* Keeps the incidents that the targets' health finds in the database. */
#pragma once

#include "capture/targets/targets.h"

struct incident_archive incidents_archive_for(struct target *target);

/* Ends those that the last process left open, unless their attempt is taken up again. */
int incidents_recover(struct targets *targets, struct error *error);
