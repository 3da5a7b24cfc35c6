/* What all unit tests share. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "core/base/json.h"
#include "core/base/text.h"
#include "tests/support/random.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_near(value, expected, tolerance)                                            \
    do {                                                                                   \
        if (!(fabs((double)(value) - (double)(expected)) <= (tolerance)))                  \
            fail_msg("%s is %.9g, not %.9g", #value, (double)(value), (double)(expected)); \
    } while (0)

#define assert_figure(object, key, expected)                                                                 \
    assert_near(json_is_number(json_object_get(object, key)) ? json_get_number(object, key) : NAN, expected, \
                1e-6)

static inline void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

/* JSON, with ' for ". */
static inline json_t *json_of(const char *text)
{
    AUTO_FREE char *copy = text_copy(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);

    if (!json)
        fail_msg("not JSON: %s", text);
    return json;
}

static inline void assert_json(const json_t *json, const char *expected)
{
    json_auto_t *wanted = json_of(expected);
    AUTO_FREE char *text = json_print(json);

    if (!json_equal(json, wanted))
        fail_msg("%s is not %s", text, expected);
}

/* These two need a struct error named error. */
#define assert_done(call)                             \
    do {                                              \
        if ((call) < 0)                               \
            fail_msg("%s: %s", #call, error.message); \
    } while (0)

#define assert_refused(call, expected, part)                                         \
    do {                                                                             \
        assert_int_equal(call, -1);                                                  \
        assert_string_equal(error_code_name(error.code), error_code_name(expected)); \
        assert_mentions(error.message, part);                                        \
    } while (0)
