/* Traces as they are shown. */
#pragma once

#include "api/handler.h"

/* Adds what depends on this process's settings to a trace's document. */
void document_present(const struct api *api, json_t *document);

/* The trace as it is on disk, valid until the next look-up. AT_HTTP. */
int document_look_up(struct api *api, const char *id, const struct cached_trace **out, struct error *error);
