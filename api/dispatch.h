#pragma once

#include "api/handler.h"

/* Runs a stage and those that follow it. True if that was all done here; else resume is called later. */
bool exchange_run(struct exchange *exchange, enum place place, stage *first);
