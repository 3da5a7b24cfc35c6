#include "api/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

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
