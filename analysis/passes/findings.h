/* What a reader of a trace should know first, each with advice. */
#pragma once

#include "analysis/passes/survey.h"

/* An array of {code, message, misleading}. */
json_t *findings_make(const struct survey *survey, bool expect_devices);
