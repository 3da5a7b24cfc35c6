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
