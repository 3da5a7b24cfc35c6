/* Summaries and comparisons for a terminal, on standard output: the verdict, where the time goes, and
 * then the evidence. What is null is left out. */
#pragma once

#include "core/base/json.h"

void print_summary(const json_t *summary);
void print_comparison(const json_t *comparison);
