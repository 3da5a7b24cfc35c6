/* A trace's plan: the copy of it that other threads may read. */
#pragma once

#include "capture/engine/state.h"

void plan_make(struct capture *capture);
void plan_clear(struct plan *plan);

/* Remembers that a trace is being stopped, for the plans of later ones with its name. */
void plan_note_stop(const struct capture *capture);
