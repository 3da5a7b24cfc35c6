#include "api/body.h"

#include <string.h>

#include "api/url.h"
#include "core/base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.%[]"

/* jansson spends some 80 bytes on each byte of "{},{},...", so a limit on size is not enough. */
enum {
    MOST_CONTAINERS = 40000,
    MOST_ITEMS = 200000
};

static bool is_too_intricate(const char *text)
{
    size_t containers = 0, items = 0;

    for (; *text; text++) {
        containers += *text == '{' || *text == '[';
        items += *text == ',' || *text == '&';
    }
    return containers > MOST_CONTAINERS || items > MOST_ITEMS;
}

static const char *guess_cause(const char *text, const json_error_t *problem)
{
    if (json_error_code(problem) == json_error_invalid_utf8)
        return "Save the body as UTF-8.";
    if (strstr(text, "\u201C") || strstr(text, "\u201D"))
        return "Use straight quotes (\"), not typographic ones.";
    if (!strchr(text, '"'))
        return "Names and strings need double quotes; a shell may have removed them.";
    if (strstr(text, "True") || strstr(text, "False") || strstr(text, "None"))
        return "JSON has true, false and null, in lower case.";
    return "Send one JSON object, such as {\"duration_ms\": 2000}, with no comment or trailing comma.";
}

static int parse_json(const char *text, json_t **out, struct error *error)
{
    json_error_t problem;
    json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);

    if (!json && json_error_code(&problem) == json_error_duplicate_key)
        return FAIL(error, ERROR_INVALID_REQUEST, "a name is given twice; keep one (line %d: %s)",
                    problem.line, problem.text);
    if (!json)
        return FAIL_HINT(error, ERROR_INVALID_JSON, guess_cause(text, &problem), "line %d, column %d: %s",
                         problem.line, problem.column, problem.text);
    if (!json_is_object(json))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "the body must be a JSON object, such as {\"duration_ms\": 2000}");
    *out = TAKE(json);
    return 0;
}

int body_parse(const char *text, size_t size, json_t **out, struct error *error)
{
    if (strlen(text) != size)
        return FAIL(error, ERROR_INVALID_JSON, "the body holds NUL bytes; if it is UTF-16, save it as UTF-8");
    if (is_too_intricate(text))
        return FAIL(error, ERROR_TOO_LARGE, "the body holds too many values");
    if (text_starts(text, TEXT_BOM))
        text += strlen(TEXT_BOM);

    const char *start = text + strspn(text, " \t\r\n");

    if (!*start || (*start != '[' && start[strspn(start, NAME_CHARACTERS)] == '='))
        return url_read_form(start, out, error);
    return parse_json(text, out, error);
}
