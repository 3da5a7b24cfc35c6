#pragma once

#include "core/base/json.h"

/* A body as an object, whatever its Content-Type says: JSON, a form, or nothing. text ends in a NUL. */
int body_parse(const char *text, size_t size, json_t **out, struct error *error);
