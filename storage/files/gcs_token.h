/* Credentials for Cloud Storage. Any thread may ask for them. */
#pragma once

#include "core/base/error.h"

struct gcs_token;

/* mode is metadata, gcloud, token-file:FILE or anonymous. Nothing is contacted until a token is needed. */
int gcs_token_new(const char *mode, struct gcs_token **out, struct error *error);
void gcs_token_free(struct gcs_token *token);

/* A token to free(), or NULL when anonymous. `refused` is one that Cloud Storage has just turned down, or
 * NULL. After ERROR_UNAUTHORIZED, asking again is no use until a person has acted. */
int gcs_token_get(struct gcs_token *token, const char *refused, char **out, struct error *error);
