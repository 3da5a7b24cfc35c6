/* The outbox: documents that wait for a webhook, in order. They are kept for a week. */
#pragma once

#include "storage/database/store.h"

#define MOST_NOTIFICATIONS 1000 /* for each webhook */

/* Returns how many of the webhook's oldest it pushed out, or -1. */
int store_notification_add(struct store *store, const char *webhook, const json_t *document,
                           struct error *error);

/* 1 and the oldest, or 0. */
int store_notification_next(struct store *store, const char *webhook, char id[TRACE_ID_SIZE], json_t **out,
                            struct error *error);
int store_notification_delete(struct store *store, const char *id, struct error *error);
int store_notifications_expire(struct store *store, struct error *error);
