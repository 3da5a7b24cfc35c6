/* The rooms of capture/, put together. Each knows only those before it: results/, engine/, notify/,
 * targets/ and triggers/. The members belong to the engine's thread. */
#pragma once

#include "capture/notify/notify.h"
#include "capture/triggers/rules.h"

struct tracing {
    struct engine *engine;
    struct targets targets;
    struct budget budget;
    struct rules *rules;
};

/* Opens the database and takes up what the last process left. Go on with engine_start(). */
int tracing_new(const struct engine_config *config, struct tracing **out, struct error *error);

/* False as for engine_halt(). */
bool tracing_free(struct tracing *tracing);

/* In Prometheus' text format, to free(). */
char *metrics_render(const struct tracing *tracing);
