/* Everything that `pathprof serve` puts together. */
#pragma once

#include "core/base/loop.h"
#include "server/commands/settings.h"

struct service;

/* Both must outlive the service. */
int service_new(const struct settings *settings, struct loop *loop, struct service **out,
                struct error *error);

/* Its members belong to the engine's thread. */
struct tracing *service_tracing(const struct service *service);

/* With the real port, if 0 was asked for. */
const char *service_url(const struct service *service);

/* Serves until a callback of the loop raises *stop above 0, then winds down. */
void service_run(struct service *service, const int *stop);

/* False if work is stuck and still uses its parts: then exit the process. */
bool service_free(struct service *service);
