#pragma once

#include "api/handler.h"

/* Runs a stage and those that follow it. True if that was all done here; else resume is called later. */
bool exchange_run(struct exchange *exchange, enum stage_place place, stage *first);

/* Wakes the exchange that has waited longest for the topic, if there is one. */
void exchanges_wake_one(struct api *api, const char *topic);

/* Takes an exchange, and lets the next of its group have the turn, if this one has it. */
callback exchange_end_turn;
