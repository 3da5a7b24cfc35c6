#include "api/parse.h"
#include "core/base/clock.h"
#include "core/model/options.h"
#include "tests/unit/checks.h"

/* The body has ' for ". */
static int read_request(const char *text, json_t **request, struct error *error)
{
    AUTO_FREE char *copy = text_copy(text);
    json_auto_t *body = NULL;

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return body_parse(copy, strlen(copy), &body, error) < 0 ? -1 : options_clean(body, request, error);
}

TEST(every_mix_of_spellings_gives_the_clean_request)
{
    static const char *const parts[][5] = {
        {"", TEXT_BOM, "\r\n", (TEXT_BOM " "), "\t"},
        {"{'duration_ms'", "{'durationMs'", "{'DURATION_MS'", "{\r\n'Duration-ms'", "{'duration_MS'"},
        {":2000", ":'2000'", ":2000.0", ":2e3", ":' 2000 '"},
        {",'queue':true", ",'Queue':'true'", ",'queue':'TRUE'", ",'queue':1", ",'queue':'yes'"},
        {",'log_dir':'/a/b'", ",'repository_path':'/a/b/'", ",'logDir':' /a//b '", ",'log_dir':'/a/./b / /'",
         ",'repositoryPath':'/a/b'"},
        {"}", ",'target':null}", ",'session_id':''}\n", ",'steps':''}\r\n", ",'labels':null}"},
    };
    struct error error;
    uint64_t seed = 4;

    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        json_auto_t *request = NULL;

        for (size_t i = 0; i < COUNT(parts); i++)
            buffer_print(&text, "%s", parts[i][random_below(&seed, COUNT(parts[i]))]);
        assert_done(read_request(text.data, &request, &error));
        assert_json(request, "{'duration_ms': 2000, 'queue': true, 'log_dir': '/a/b'}");
    }
}

TEST(a_refusal_names_its_cause)
{
    static const struct {
        const char *body;
        enum error_code code;
        const char *part;
    } cases[] = {
        {"{'duration': 1}", ERROR_UNKNOWN_FIELD, "\"duration_ms\""},
        {"{'host_trace_level': 1}", ERROR_UNKNOWN_FIELD, "\"host_tracer_level\""},
        {"{'duration_ms': 1, 'durationMs': 1}", ERROR_INVALID_REQUEST, "twice"},
        {"{'queue': true, 'queue': true}", ERROR_INVALID_REQUEST, "twice"},
        {"duration_ms=1&duration_ms=2", ERROR_INVALID_REQUEST, "twice"},
        {"{'duration_ms': 1.5}", ERROR_INVALID_REQUEST, "whole number"},
        {"{'duration_ms': true}", ERROR_INVALID_REQUEST, "whole number"},
        {"{'host_tracer_level': 4}", ERROR_INVALID_REQUEST, "from 0 to 3"},
        {"{'steps': 1, 'duration_ms': 1}", ERROR_INVALID_REQUEST, "not both"},
        {"{'delay_ms': 1, 'start_timestamp_ms': 1}", ERROR_INVALID_REQUEST, "only one"},
        {"{'session_id': '../a'}", ERROR_INVALID_REQUEST, "session_id"},
        {"{'log_dir': 'gs:/bucket'}", ERROR_INVALID_REQUEST, "two slashes"},
        {"{'log_dir': '/a/../b'}", ERROR_LOG_DIR_NOT_ALLOWED, ".."},
        {"{'labels': {'a': [1]}}", ERROR_INVALID_REQUEST, "string"},
        {"{'advanced_configuration': {'': 1.0}}", ERROR_INVALID_REQUEST, "empty"},
        {"{'advanced_configuration': {'a': 0.5}}", ERROR_INVALID_REQUEST, "whole number"},
        {"{'advanced_configuration': {'override_hostname': '../a'}}", ERROR_INVALID_REQUEST,
         "override_hostname"},
        {"{'profile_request': {}, 'log_dir': '/a'}", ERROR_INVALID_REQUEST, "beside"},
        {"{'profile_request': {'a': [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]}}",
         ERROR_INVALID_REQUEST, "nested"},
        {"{'duration_ms': 1,}", ERROR_INVALID_JSON, "line 1"},
        {"[]", ERROR_INVALID_REQUEST, "object"},
    };
    struct error error;
    json_t *request;

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(read_request(cases[i].body, &request, &error), cases[i].code, cases[i].part);
}

TEST(only_what_a_route_would_really_lose_draws_a_warning)
{
    json_auto_t *request =
        json_of("{'device_tracer_level': 1, 'enable_hlo_proto': false, 'host_tracer_level': 0}");
    json_auto_t *steps = json_of("{'steps': 1}"), *warnings = json_array();
    struct error error;

    assert_done(options_fit(request, CARRIES_TRACING, "it", warnings, &error));
    assert_json(warnings,
                "[{'code': 'option_ignored', 'message': 'enable_hlo_proto is ignored: it cannot carry it'}]");
    assert_refused(options_fit(steps, CARRIES_TRACING, "it", warnings, &error), ERROR_UNSUPPORTED_OPTION,
                   "agent");
}

TEST(a_start_time_in_the_wrong_unit_is_refused)
{
    const int64_t now = 1798191000000;
    struct error error;
    int64_t start = 0;

    assert_done(
        options_start_ms(&(struct options){.start_timestamp_ms = now - HOUR_MS}, now, &start, &error));
    assert_int_equal(start, now);
    assert_done(
        options_start_ms(&(struct options){.start_timestamp_ns = (now + 5) * 1000000}, now, &start, &error));
    assert_int_equal(start, now + 5);
    assert_refused(options_start_ms(&(struct options){.start_timestamp_ms = now / 1000}, now, &start, &error),
                   ERROR_INVALID_REQUEST, "milliseconds");
    assert_refused(options_start_ms(&(struct options){.start_timestamp_ms = INT64_MAX}, now, &start, &error),
                   ERROR_INVALID_REQUEST, "week");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mix_of_spellings_gives_the_clean_request),
        cmocka_unit_test(a_refusal_names_its_cause),
        cmocka_unit_test(only_what_a_route_would_really_lose_draws_a_warning),
        cmocka_unit_test(a_start_time_in_the_wrong_unit_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
