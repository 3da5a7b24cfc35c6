#include "analysis/passes/stored_ops.h"

#include "core/base/json.h"

#define KEPT_ROWS 128

enum column {
    COLUMN_NAME,
    COLUMN_SCOPE,
    COLUMN_SOURCE,
    COLUMN_PROGRAM,
    COLUMN_CATEGORY,
    COLUMN_SHAPE,
    COLUMN_STEP_MS,
    COLUMN_CALL_MS,
};

static json_t *place_of(json_t *texts, json_t *places, const char *text)
{
    if (!text)
        return json_null();
    if (!json_object_get(places, text)) {
        json_object_set_new(places, text, json_integer((json_int_t)json_array_size(texts)));
        json_array_append_new(texts, json_text(text));
    }
    return json_integer(json_get_integer(places, text));
}

json_t *stored_ops_to_json(const struct op_totals *groups, double per_step)
{
    json_t *texts = json_array(), *rows = json_array();
    json_auto_t *places = json_object();

    for (size_t i = 0; i < MIN(groups->count, KEPT_ROWS); i++) {
        const struct op_total *op = groups->rows[i];
        const char *const strings[] = {op->name, op->scope, op->source, op->program,
                                       category_name(op->category)};
        json_t *row = json_array();

        for (size_t j = 0; j < COUNT(strings); j++)
            json_array_append_new(row, place_of(texts, places, strings[j]));
        json_array_append_new(row, json_integer(op->shape));
        json_array_append_new(row, json_ps_as_ms((double)op->per_run * per_step));
        json_array_append_new(row, json_ps_as_ms((double)op->self / (double)MAX(1, op->count)));
        json_array_append_new(rows, row);
    }
    return json_pack("{so so sb}", "texts", texts, "rows", rows, "whole", groups->count <= KEPT_ROWS);
}

static const char *text_at(const json_t *texts, const json_t *row, enum column column)
{
    const json_t *place = json_array_get(row, column);

    return json_is_integer(place)
               ? json_string_value(json_array_get(texts, (size_t)json_integer_value(place)))
               : NULL;
}

struct stored_ops stored_ops_from_json(const json_t *json)
{
    const json_t *texts = json_object_get(json, "texts");
    struct stored_ops ops = {.is_whole = json_get_boolean(json, "whole")};

    FOREACH_ITEM(row, json_object_get(json, "rows"))
        APPEND(ops.all, ops.count) =
            (struct stored_op){text_at(texts, row, COLUMN_NAME),
                               text_at(texts, row, COLUMN_SCOPE),
                               text_at(texts, row, COLUMN_SOURCE),
                               text_at(texts, row, COLUMN_PROGRAM),
                               text_at(texts, row, COLUMN_CATEGORY),
                               (uint32_t)json_integer_value(json_array_get(row, COLUMN_SHAPE)),
                               json_number_value(json_array_get(row, COLUMN_STEP_MS)),
                               json_number_value(json_array_get(row, COLUMN_CALL_MS))};
    return ops;
}

void stored_ops_clear(struct stored_ops *ops)
{
    free(TAKE(ops->all));
}

size_t stored_name_length(const char *name, uint32_t shape)
{
    return shape != 0 ? strcspn(name, ".") : strlen(name);
}
