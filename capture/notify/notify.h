/* Posts incidents to the webhooks of --notify: at least once, and in order for each. A message waits in the
 * database until its webhook has taken it. Each function takes NULL for a service with no webhook. */
#pragma once

#include "capture/engine/engine.h"

/* NULL if the service has no webhook. It takes up what the last process left. */
struct notifier *notifier_new(struct engine *engine);

/* Once the engine has halted. */
void notifier_free(struct notifier *notifier);

/* event is "opened" or "ended". The message goes into the next commit, and is posted after it. */
void notify_incident(struct notifier *notifier, const char *event, const json_t *incident);

/* Any thread may call these. */

/* How many webhooks did not take their last post. */
int notifier_failing(const struct notifier *notifier);

/* Posting goes on for a few seconds more. What is left then waits for the next process. */
void notifier_wind_down(struct notifier *notifier);

/* message.c: what a webhook is told. */

/* {event, incident}, without the parts of the incident that are too large to keep and to post. */
json_t *message_new(const char *event, const json_t *incident);

/* The JSON to post to that webhook, to free(). */
char *message_body(const json_t *message, const char *webhook_url, const char *own_url);
