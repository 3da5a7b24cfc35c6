/* Paths, queries and form bodies. What comes out is valid UTF-8 without a NUL. */
#pragma once

#include "core/base/json.h"

/* The segments, each unescaped by itself so that %2F does not split one. Empty ones are dropped. */
int url_read_path(const char *path, json_t **out, struct error *error);

/* a=1&b as {"a": "1", "b": true}. A name may come only once. */
int url_read_form(const char *text, json_t **out, struct error *error);
