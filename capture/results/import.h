/* Traces that pathprof did not take. These block, and give a trace that has all its files and is ready to be
 * read. At least one of them is whole and has events. Each takes the request in clean form. */
#pragma once

#include "capture/results/verification.h"

/* The files stay where they are, and are never removed. */
int import_from_location(const struct verifier *verifier, json_t *request, struct trace **out,
                         struct error *error);

/* A new folder to upload into, to free(). Release it with import_drop_upload(). */
int import_begin_upload(const char *data_dir, char **folder, struct error *error);
void import_drop_upload(const char *folder);

#define IMPORT_UPLOAD_FILE "upload"

/* Unpacks that file, and moves the trace that it holds to a folder of its own in the data folder. */
int import_from_upload(const struct verifier *verifier, const char *data_dir, const char *folder,
                       json_t *request, struct trace **out, struct error *error);

/* Removes the uploads that the last process left. */
void import_clean_up(const char *data_dir);
