/* Traces as they are shown. */
#pragma once

#include "api/handler.h"

/* Adds what depends on this process's settings to a trace's document. */
void document_present(const struct api *api, json_t *document);

/* The trace as it is on disk, valid until the next look-up. AT_HTTP. */
int document_look_up(struct api *api, const char *id, const struct cached_trace **out, struct error *error);

/* What the status page calls a trace: its session, or the file or folder that was imported. */
const char *document_name(const struct trace *trace);

/* For a download that is made of a trace, to free(). It may need escaping. */
char *document_file_name(const struct trace *trace, const char *suffix);
