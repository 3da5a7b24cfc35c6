/* advanced_configuration: any key is passed on, since JAX's list changes with each release. The keys
 * that we know of only give warnings. Both functions take NULL. */
#pragma once

#include "core/base/json.h"

/* Later releases of JAX take a raw Pathways request, as JSON text, under this key. It can name a location,
 * so whatever guards locations must guard it too. */
#define ADVANCED_RAW_REQUEST "pathways_profile_request"

/* Leaves only booleans, integers and strings, or fails. */
int advanced_clean(json_t *configuration, struct error *error);

/* Warns of near misses of known keys, and of known keys with values of the wrong type. */
void advanced_warn(const json_t *configuration, json_t *warnings);
