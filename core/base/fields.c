#include "core/base/fields.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/text.h"

/* A value is stored inside a document, which jansson must still be able to read. */
enum {
    MOST_DEPTH = 32
};

const struct field *fields_find(const struct field *table, const char *name)
{
    for (const struct field *field = table; field->name; field++)
        if (text_equal(field->name, name))
            return field;
    for (const struct field *field = table; field->name; field++)
        if (text_same_name(field->name, name) || (field->alias && text_same_name(field->alias, name)))
            return field;
    return NULL;
}

/* Someone who writes "duration" means duration_ms, though other names may be fewer edits away. */
static size_t remoteness(const char *known, const char *name)
{
    const bool related = strlen(name) >= 3 && (strcasestr(known, name) || strcasestr(name, known));

    return related ? 1 : text_distance(known, name);
}

const struct field *fields_nearest(const struct field *table, const char *name)
{
    const struct field *nearest = NULL;

    for (const struct field *field = table; field->name; field++)
        if (!nearest || remoteness(field->name, name) < remoteness(nearest->name, name))
            nearest = field;
    return nearest;
}

static int refuse_unknown(const struct field *table, const char *name, struct error *error)
{
    const struct field *nearest = fields_nearest(table, name);

    if (!nearest)
        return FAIL(error, ERROR_UNKNOWN_FIELD, "\"%.80s\" is not known here, where nothing is expected",
                    name);
    return FAIL(error, ERROR_UNKNOWN_FIELD, "\"%.80s\" is not known here; the nearest name is \"%s\"", name,
                nearest->name);
}

static int refuse_value(const struct field *field, const char *text, struct error *error)
{
    char wanted[128];

    if (field->type == FIELD_INTEGER || field->type == FIELD_NUMBER)
        TEXT_PRINT(wanted, "a %snumber from %" PRId64 " to %" PRId64,
                   field->type == FIELD_INTEGER ? "whole " : "", field->min, field->max);
    else if (field->type == FIELD_TEXT)
        TEXT_PRINT(wanted, "text of at most %" PRId64 " bytes, with no control characters", field->max);
    else if (field->type == FIELD_ARRAY)
        TEXT_PRINT(wanted, "an array of at most %" PRId64 " items", field->max);
    else
        TEXT_PRINT(wanted, "%s",
                   field->type == FIELD_BOOLEAN ? "true or false"
                   : field->type == FIELD_NAME  ? TEXT_NAME_RULE
                                                : "a JSON object");
    return FAIL(error, ERROR_INVALID_REQUEST, "%s must be %s, not \"%.80s\"", field->name, wanted, text);
}

/* The value in the field's type, or NULL. Scalars go by their text, so that 2e3 and "2000" agree. */
static json_t *convert(const struct field *field, json_t *value, const char *text)
{
    int64_t integer;
    double number;
    bool boolean;

    switch (field->type) {
    case FIELD_INTEGER:
        return text_to_integer(text, &integer) && integer >= field->min && integer <= field->max
                   ? json_integer(integer)
                   : NULL;
    case FIELD_NUMBER:
        return text_to_number(text, &number) && number >= (double)field->min && number <= (double)field->max
                   ? json_real(number)
                   : NULL;
    case FIELD_BOOLEAN:
        return text_to_boolean(text, &boolean) ? json_boolean(boolean) : NULL;
    case FIELD_TEXT:
        return json_is_string(value) && (int64_t)strlen(text) <= field->max && !text_has_control(text)
                   ? json_string(text)
                   : NULL;
    case FIELD_NAME:
        return !json_is_boolean(value) && text_is_name(text) ? json_string(text) : NULL;
    case FIELD_OBJECT:
        if (json_is_string(value) && text[0] == '{')
            return json_loads(text, JSON_REJECT_DUPLICATES, NULL);
        return json_is_object(value) ? json_deep_copy(value) : NULL;
    case FIELD_ARRAY:
        return json_is_array(value) && (int64_t)json_array_size(value) <= field->max ? json_deep_copy(value)
                                                                                     : NULL;
    }
    return NULL;
}

static bool nests_deeper(json_t *json, int levels)
{
    bool deeper = levels < 0;

    FOREACH_ITEM(item, json) {
        deeper = deeper || nests_deeper(item, levels - 1);
    }
    FOREACH_MEMBER(key, item, json) {
        deeper = deeper || nests_deeper(item, levels - 1);
    }
    return deeper;
}

static int add_value(const struct field *field, json_t *value, json_t *clean, struct error *error)
{
    AUTO_FREE char *text =
        json_is_string(value) ? text_trim(text_copy(json_string_value(value))) : json_print(value);

    if (json_is_null(value) || !*text)
        return 0;
    if (json_object_get(clean, field->name))
        return FAIL(error, ERROR_INVALID_REQUEST, "%s is given twice, in different spellings; keep one",
                    field->name);

    json_auto_t *converted = convert(field, value, text);

    if (!converted)
        return refuse_value(field, text, error);
    if (nests_deeper(converted, MOST_DEPTH))
        return FAIL(error, ERROR_INVALID_REQUEST, "%s is nested over %d levels deep", field->name,
                    MOST_DEPTH);
    json_object_set(clean, field->name, converted);
    return 0;
}

int fields_clean(const struct field *table, const json_t *object, enum strictness strictness, json_t **out,
                 struct error *error)
{
    json_auto_t *clean = json_object();

    FOREACH_MEMBER(name, value, object) {
        const struct field *field = fields_find(table, name);

        if (!field && strictness == REFUSE_UNKNOWN)
            return refuse_unknown(table, name, error);
        if (field && add_value(field, value, clean, error) < 0)
            return -1;
    }
    for (const struct field *field = table; field->name; field++)
        if (field->required && !json_object_get(clean, field->name))
            return FAIL(error, ERROR_INVALID_REQUEST, "%s is required", field->name);
    *out = TAKE(clean);
    return 0;
}

void fields_view(const struct field *table, const json_t *clean, void *out)
{
    for (const struct field *field = table; field->name; field++) {
        json_t *value = json_object_get(clean, field->name);
        void *member = (char *)out + field->offset;

        if (json_is_null(value))
            value = NULL;
        if (field->type == FIELD_INTEGER)
            *(int64_t *)member = value ? json_integer_value(value) : (int64_t)field->fallback;
        else if (field->type == FIELD_NUMBER)
            *(double *)member = value ? json_number_value(value) : field->fallback;
        else if (field->type == FIELD_BOOLEAN)
            *(bool *)member = value ? json_is_true(value) : field->fallback != 0;
        else if (field->type == FIELD_TEXT || field->type == FIELD_NAME)
            *(const char **)member = json_string_value(value);
        else
            *(json_t **)member = value;
    }
}

int fields_read(const struct field *table, const json_t *object, enum strictness strictness, json_t **clean,
                void *out, struct error *error)
{
    if (fields_clean(table, object, strictness, clean, error) < 0)
        return -1;
    fields_view(table, *clean, out);
    return 0;
}

json_t *field_default(const struct field *field)
{
    if (field->type == FIELD_BOOLEAN)
        return json_boolean(field->fallback != 0);
    if (field->type == FIELD_OBJECT)
        return json_object();
    if (field->type == FIELD_INTEGER && field->fallback >= (double)field->min)
        return json_integer((json_int_t)field->fallback);
    return json_null();
}
