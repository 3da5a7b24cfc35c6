/* What the devices compute, down to the scope, the op and its line. It is no loss, but it is where a job that
 * loses nothing can become faster. */
#include <sys/param.h>

#include "core/base/text.h"
#include "core/base/words.h"
#include "health/diagnosis/diagnosis.h"

enum {
    MOST_PLACES = 3,
    LEAST_PLACE_PERCENT = 10,
};

static double add_up(const json_t *rows)
{
    const json_t *row;
    double ms = 0;
    size_t index;

    json_array_foreach(rows, index, row) {
        ms += json_get_number(row, "self_ms");
    }
    return ms;
}

/* An op stands for its scope, else for its line, else for itself. */
static const char *key_of(const json_t *op)
{
    return *json_get_text(op, "scope") ? "scope" : *json_get_text(op, "source") ? "source" : "name";
}

static bool leads_its_place(const json_t *ops, size_t index)
{
    const json_t *op = json_array_get(ops, index);

    for (size_t i = 0; i < index; i++)
        if (text_equal(key_of(json_array_get(ops, i)), key_of(op)) &&
            text_equal(json_get_text(json_array_get(ops, i), key_of(op)), json_get_text(op, key_of(op))))
            return false;
    return !is_any(json_get_text(op, "category"), WORDS("collective", "copy", "callback"));
}

static double ms_of_place(const json_t *summary, const json_t *op)
{
    const json_t *scope = json_find(json_object_get(summary, "scopes"), "name", json_get_text(op, "scope")),
                 *other;
    double ms = 0;
    size_t index;

    if (scope && *json_get_text(op, "scope"))
        return json_get_number(scope, "self_ms");
    json_array_foreach(json_object_get(summary, "top_ops"), index, other) {
        if (text_equal(key_of(other), key_of(op)) &&
            text_equal(json_get_text(other, key_of(op)), json_get_text(op, key_of(op))))
            ms += json_get_number(other, "self_ms");
    }
    return ms;
}

static struct words describe(const json_t *op)
{
    const char *scope = json_get_text(op, "scope"), *source = json_get_text(op, "source");
    const struct words op_there = words_place(json_get_text(op, "name"), source);

    return *scope    ? words_of("in %s, whose costliest op is %s", words_name(scope).text, op_there.text)
           : *source ? words_of("at %s, whose costliest op is %s", PLACE("", source),
                                words_name(json_get_text(op, "name")).text)
                     : words_of("on the op %s", op_there.text);
}

void device_work_find(const json_t *summary, double busy_percent, double left_percent,
                      struct findings *findings)
{
    const json_t *ops = json_object_get(summary, "top_ops"), *op;
    const double all_ms = add_up(json_object_get(summary, "categories"));
    AUTO(findings_clear) struct findings places = {0};
    size_t index;

    json_array_foreach(ops, index, op) {
        if (leads_its_place(ops, index))
            findings_add(
                &places,
                (struct finding){"device_work", .source = json_string_value(json_object_get(op, "source")),
                                 .percent = percent_of(ms_of_place(summary, op), all_ms) * busy_percent / 100,
                                 .advice = ""},
                "%s", describe(op).text);
    }
    findings_rank(&places);
    for (size_t i = 0; i < MIN(places.count, MOST_PLACES); i++) {
        struct finding place = places.all[i];

        place.percent = fmin(place.percent, left_percent);
        left_percent -= place.percent;
        if (place.percent >= (i ? LEAST_PLACE_PERCENT : LEAST_PERCENT))
            findings_add(findings, place, "%.0f%%" LOSS_LEAD "the devices' work %s.", place.percent,
                         place.claim);
    }
}
