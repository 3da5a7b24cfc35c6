/* What a client wrote: a path, a query, a body, a range. Text comes out as valid UTF-8 without a NUL. */
#pragma once

#include "core/base/json.h"

/* The segments, each unescaped by itself so that %2F does not split one. Empty ones are dropped. */
int url_read_path(const char *path, json_t **out, struct error *error);

/* a=1&b as {"a": "1", "b": true}. A name may come only once. */
int url_read_form(const char *text, json_t **out, struct error *error);

/* A body as an object, whatever its Content-Type says: JSON, a form, or nothing. text ends in a NUL. */
int body_parse(const char *text, size_t size, json_t **out, struct error *error);

enum range_kind {
    RANGE_WHOLE,
    RANGE_PART,
    RANGE_OUTSIDE
};

/* Reads a Range header, which may be NULL. One that we don't serve, such as a list, means the whole. */
enum range_kind range_parse(const char *header, uint64_t size, uint64_t *offset, uint64_t *length);
