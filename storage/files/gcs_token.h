/* Credentials for Cloud Storage. Any thread may ask for them. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"

struct gcs_token;

/* mode is metadata, token-file:FILE or anonymous. Nothing is contacted until a token is needed. */
int gcs_token_new(const char *mode, struct gcs_token **out, struct error *error);
void gcs_token_free(struct gcs_token *token);

/* A token to free(), or NULL when anonymous. With renew, the last one was refused. */
int gcs_token_get(struct gcs_token *token, bool renew, char **out, struct error *error);
