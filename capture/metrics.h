#pragma once

#include "capture/tracing.h"

/* In Prometheus' text format, to free(). */
char *metrics_render(const struct tracing *tracing);
