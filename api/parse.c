#include "api/parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"

/* URLs */

static int unescape(char *text, bool plus_is_space, struct error *error)
{
    char *out = text;

    for (const char *in = text; *in; in++, out++) {
        if (*in != '%') {
            *out = (char)(*in == '+' && plus_is_space ? ' ' : *in);
            continue;
        }
        if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
            return FAIL(error, ERROR_INVALID_REQUEST,
                        "a %% must be followed by two hex digits; write %%25 for the sign itself");

        const char digits[] = {in[1], in[2], '\0'};

        if (!(*out = (char)strtol(digits, NULL, 16)))
            return FAIL(error, ERROR_INVALID_REQUEST, "%%00 is not allowed");
        in += 2;
    }
    *out = '\0';
    return text_mend(text) ? 0 : FAIL(error, ERROR_INVALID_REQUEST, "\"%.80s\" is not valid UTF-8", text);
}

int url_read_path(const char *path, json_t **out, struct error *error)
{
    AUTO_FREE char *copy = text_copy(path);
    json_auto_t *segments = json_array();

    for (char *rest = copy, *segment; (segment = strsep(&rest, "/"));) {
        if (!*segment)
            continue;
        if (unescape(segment, false, error) < 0)
            return FAIL_IN(error, "the path");
        json_array_append_new(segments, json_string_nocheck(segment));
    }
    *out = TAKE(segments);
    return 0;
}

int url_read_form(const char *text, json_t **out, struct error *error)
{
    AUTO_FREE char *copy = text_trim(text_copy(text));
    json_auto_t *form = json_object();

    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        if (!*value)
            continue;

        char *name = strsep(&value, "=");

        if (unescape(name, true, error) < 0 || (value && unescape(value, true, error) < 0))
            return -1;
        if (json_object_get(form, name))
            return FAIL(error, ERROR_INVALID_REQUEST, "%.80s is given twice; keep one", name);
        json_object_set_new(form, name, value ? json_string_nocheck(value) : json_true());
    }
    *out = TAKE(form);
    return 0;
}

/* Bodies */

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

/* Ranges */

#define DIGITS "0123456789"

enum range_kind range_parse(const char *header, uint64_t size, uint64_t *offset, uint64_t *length)
{
    *offset = 0;
    *length = size;
    if (!text_starts(header, "bytes="))
        return RANGE_WHOLE;

    const char *first = header + strlen("bytes="), *dash = first + strspn(first, DIGITS), *last = dash + 1;

    if (*dash != '-' || last[strspn(last, DIGITS)] || (first == dash && !*last))
        return RANGE_WHOLE;

    /* Numbers that are too long saturate, which keeps their meaning. */
    const uint64_t number = *last ? strtoull(last, NULL, 10) : UINT64_MAX;
    const uint64_t start = first == dash ? size - MIN(number, size) : strtoull(first, NULL, 10);

    if (first != dash && number < start)
        return RANGE_WHOLE;
    if (start >= size)
        return RANGE_OUTSIDE;
    *offset = start;
    *length = (first == dash ? size - 1 : MIN(number, size - 1)) - start + 1;
    return RANGE_PART;
}
