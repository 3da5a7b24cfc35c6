/* What we ask of jansson again and again. json_auto_t releases a value at the end of its scope. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

/* As jansson's loops, but these declare their own variables. The loop must not remove what it is at. */
#define FOREACH_ITEM(item, array)                                             \
    for (size_t item##_at = 0, item##_once = 1; item##_once; item##_once = 0) \
        for (json_t * (item); ((item) = json_array_get(array, item##_at)); item##_at++)
#define FOREACH_MEMBER(key, value, object)                                                  \
    for (json_t * (value), *value##_in = (json_t *)(object); value##_in; value##_in = NULL) \
        for (const char *(key) = json_object_iter_key(json_object_iter(value##_in));        \
             (key) && ((value) = json_object_iter_value(json_object_key_to_iter(key)));     \
             (key) = json_object_iter_key(json_object_iter_next(value##_in, json_object_key_to_iter(key))))

/* A string from any bytes: invalid UTF-8 is mended, where json_string() would fail. NULL gives null. */
json_t *json_text(const char *text);

/* A member's value; "", 0 or false if it is absent or of another type. */
const char *json_get_text(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key);
bool json_get_boolean(const json_t *object, const char *key);

/* A new reference to a member, or NULL if it is absent or null. */
json_t *json_get_ref(const json_t *object, const char *key);

/* The first object in an array whose key holds this text, or NULL. */
json_t *json_find(const json_t *array, const char *key, const char *text);

/* Compact JSON, to free(). Numbers keep their value, and 0.1 prints as 0.1. */
char *json_print(const json_t *json);

/* Adds {code, message} to an array of warnings, unless the same one is there. */
void warning_add(json_t *warnings, const char *code, const char *format, ...) PRINTF(3);
