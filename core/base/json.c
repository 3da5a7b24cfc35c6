#include "core/base/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"

json_t *json_text(const char *text)
{
    AUTO_FREE char *copy = text_copy(text);

    if (!copy)
        return json_null();
    text_mend(copy);
    return json_string_nocheck(copy);
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

int64_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool json_get_boolean(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_t *json_get_ref(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : json_incref(value);
}

json_t *json_find(const json_t *array, const char *key, const char *text)
{
    FOREACH_ITEM(item, array) {
        if (text_equal(json_get_text(item, key), text))
            return item;
    }
    return NULL;
}

static bool fits_15_digits(const json_t *json)
{
    char digits[32];

    FOREACH_ITEM(item, json) {
        if (!fits_15_digits(item))
            return false;
    }
    FOREACH_MEMBER(key, item, json) {
        if (!fits_15_digits(item))
            return false;
    }
    if (!json_is_real(json))
        return true;
    snprintf(digits, sizeof digits, "%.15g", json_real_value(json));
    return strtod(digits, NULL) == json_real_value(json);
}

char *json_print(const json_t *json)
{
    return json_dumps(json,
                      JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(fits_15_digits(json) ? 15 : 17));
}

void warning_add(json_t *warnings, const char *code, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!json_find(warnings, "message", message))
        json_array_append_new(warnings, json_pack("{so ss}", "code", json_text(code), "message", message));
}
