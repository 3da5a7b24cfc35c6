/* Cloud Storage's JSON API. Of traces, pathprof only lists and reads: the job writes. */
#pragma once

#include "storage/files/files.h"

struct gcs;

int gcs_new(const struct gcs_access *access, struct gcs **out, struct error *error);
void gcs_free(struct gcs *gcs);

int gcs_list(struct gcs *gcs, const char *folder, struct listing *listing, struct error *error);
int gcs_open(struct gcs *gcs, const char *folder, const char *name, struct input **out, struct error *error);
int gcs_put(struct gcs *gcs, const char *folder, const char *name, struct input *content,
            struct error *error);
int gcs_remove(struct gcs *gcs, const char *folder, const char *name, struct error *error);

/* Credentials. Any thread may ask for them. */

struct gcs_token;

/* mode is metadata, gcloud, token-file:FILE or anonymous. Nothing is contacted until a token is needed. */
int gcs_token_new(const char *mode, struct gcs_token **out, struct error *error);
void gcs_token_free(struct gcs_token *token);

/* A token to free(), or NULL when anonymous. `refused` is one that Cloud Storage has just turned down, or
 * NULL. After ERROR_UNAUTHORIZED, asking again is no use until a person has acted. */
int gcs_token_get(struct gcs_token *token, const char *refused, char **out, struct error *error);
