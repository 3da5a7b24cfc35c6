#include "api/assets.h"
#include "api/parse.h"
#include "api/routes.h"
#include "core/model/options.h"
#include "tests/unit/checks.h"

static json_t *load_openapi(void)
{
    const struct asset *asset = assets;

    while (!text_equal(asset->name, "openapi.json"))
        asset++;
    return json_loadb((const char *)asset->data, asset->size, JSON_REJECT_DUPLICATES, NULL);
}

static json_t *schema(const json_t *openapi, const char *name)
{
    return json_object_get(
        json_object_get(json_object_get(json_object_get(openapi, "components"), "schemas"), name),
        "properties");
}

static void check_operation(const struct route *route, const json_t *operation)
{
    const json_t *parameters = json_object_get(operation, "parameters");

    if (!operation)
        fail_msg("openapi.json lacks %s %s", route->method, route->path);
    assert_int_equal(json_object_get(operation, "security") != NULL, route->access == ACCESS_PUBLIC);
    for (const struct field *field = route->query; field && field->name; field++) {
        AUTO_FREE char *reference = text_format("#/components/parameters/%s", field->name);

        assert_true(json_find(parameters, "name", field->name) || json_find(parameters, "$ref", reference));
    }
}

TEST(openapi_has_exactly_the_routes_of_the_table)
{
    json_auto_t *openapi = load_openapi();
    json_t *paths = json_object_get(openapi, "paths"), *operations;
    size_t served = 0, described = 0;
    const char *path, *method;
    json_t *operation;

    for (const struct route *route = routes; route->method; route++) {
        const json_t *found = NULL;

        if (text_equal(route->path, "/{asset}")) /* the page's own parts are no contract */
            continue;
        json_object_foreach(json_object_get(paths, route->path), method, operation) {
            found = text_same_name(method, route->method) ? operation : found;
        }
        check_operation(route, found);
        served++;
    }
    json_object_foreach(paths, path, operations) {
        described += json_object_size(operations);
    }
    assert_int_equal(served, described);
}

TEST(openapi_has_exactly_the_options_and_the_codes)
{
    json_auto_t *openapi = load_openapi();
    const json_t *properties = schema(openapi, "TraceRequest");
    const json_t *codes = json_object_get(json_object_get(schema(openapi, "Problem"), "code"), "enum");
    size_t names = 0;

    for (const struct field *field = option_fields; field->name; field++) {
        const json_t *property = json_object_get(properties, field->name),
                     *stated = json_object_get(property, "default");
        json_auto_t *usual = field_default(field);

        assert_non_null(property);
        assert_true(!stated || json_equal(stated, usual));
        names += field->alias ? 2 : 1;
    }
    assert_int_equal(json_object_size(properties), names);
    assert_int_equal(json_array_size(codes), ERROR_CODE_COUNT - 1);
    for (size_t i = 0; i < json_array_size(codes); i++)
        assert_int_not_equal(error_code_named(json_string_value(json_array_get(codes, i))), ERROR_NONE);
}

TEST(an_escaped_slash_stays_inside_its_segment)
{
    json_auto_t *path = NULL;
    struct error error;

    assert_done(url_read_path("/traces/a/files/..%2F..%2Fb+c/", &path, &error));

    struct request request = {.method = "HEAD", .path = path};

    assert_string_equal(routes_find(&request)->path, "/traces/{id}/files/{name}");
    assert_string_equal(request.params[1], "../../b+c");
    assert_refused(url_read_path("/a%00b", &path, &error), ERROR_INVALID_REQUEST, "%00");
    assert_refused(url_read_path("/a%f", &path, &error), ERROR_INVALID_REQUEST, "hex");
    assert_refused(url_read_path("/%FF", &path, &error), ERROR_INVALID_REQUEST, "UTF-8");
}

TEST(ranges_follow_the_standard)
{
    static const struct {
        const char *header;
        enum range_kind kind;
        uint64_t offset, length;
    } cases[] = {
        {NULL, RANGE_WHOLE, 0, 100},           {"bytes=0-0", RANGE_PART, 0, 1},
        {"bytes=90-", RANGE_PART, 90, 10},     {"bytes=90-99999999999999999999", RANGE_PART, 90, 10},
        {"bytes=-10", RANGE_PART, 90, 10},     {"bytes=-200", RANGE_PART, 0, 100},
        {"bytes=100-", RANGE_OUTSIDE, 0, 100}, {"bytes=-0", RANGE_OUTSIDE, 0, 100},
        {"bytes=5-4", RANGE_WHOLE, 0, 100},    {"bytes=0-1,5-6", RANGE_WHOLE, 0, 100},
        {"bytes=", RANGE_WHOLE, 0, 100},
    };
    uint64_t offset, length;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(range_parse(cases[i].header, 100, &offset, &length), cases[i].kind);
        assert_int_equal(offset, cases[i].offset);
        assert_int_equal(length, cases[i].length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(openapi_has_exactly_the_routes_of_the_table),
        cmocka_unit_test(openapi_has_exactly_the_options_and_the_codes),
        cmocka_unit_test(an_escaped_slash_stays_inside_its_segment),
        cmocka_unit_test(ranges_follow_the_standard),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
