/* The HTTP API, without the transport. It belongs to one thread, the one that turns its loop, and
 * nothing slow runs there: a handler moves to the engine or a worker for that, and back. */
#pragma once

#include "capture/engine/engine.h"
#include "core/base/loop.h"

/* What a token grants, and what a route needs. The full token will do everywhere. */
enum access {
    ACCESS_FULL,
    ACCESS_TRIGGER,
    ACCESS_AGENT,
    ACCESS_PUBLIC, /* the only one without a token */
};

#define TOKEN_COUNT ACCESS_PUBLIC

struct api_config {
    const struct engine_config *engine;
    char *const *tokens; /* by what each grants, and NULL where there is none */
    const json_t *cors_origins, *allowed_hosts;
    bool check_host;
    const char *xprof_url; /* or NULL */
    size_t most_waiting;
};

struct api;

/* Starts the engine too. What config points to must outlive the API. */
int api_new(const struct api_config *config, struct loop *loop, struct api **out, struct error *error);

/* Its members belong to the engine's thread. */
struct tracing *api_tracing(const struct api *api);

/* Answers the clients that are waiting, and lets no other begin to wait. */
void api_end_waits(struct api *api);

/* Every exchange must have been freed. False as for engine_halt(). */
bool api_free(struct api *api);
