/* What a webhook is told. */
#pragma once

#include "core/base/json.h"

/* {event, incident}, without the parts of the incident that are too large to keep and to post. */
json_t *message_new(const char *event, const json_t *incident);

/* The JSON to post to that webhook, to free(). */
char *message_body(const json_t *message, const char *webhook_url, const char *own_url);
