/* Any body is refused clearly, or becomes a request or a rule that is its own clean form. */
#include "api/parse.h"
#include "capture/triggers/rule_definition.h"
#include "core/model/pathways.h"
#include "tests/fuzz/fuzz.h"

static json_t *clean_with(int (*clean)(const json_t *, json_t **, struct error *), const json_t *body)
{
    json_auto_t *first = NULL, *second = NULL;
    struct error error = {0};

    if (clean(body, &first, &error) < 0) {
        require_clear(&error);
        return NULL;
    }
    require_storable(first);
    REQUIRE(clean(first, &second, &error) == 0 && json_equal(first, second));
    return TAKE(first);
}

static void use_request(const json_t *request)
{
    json_auto_t *effective = options_effective(request), *warnings = json_array();
    struct options options = options_view(request);
    struct error error = {0};
    int64_t start_ms;

    if (options_fit(request, 0, "a route", warnings, &error) < 0 ||
        options_start_ms(&options, 1 << 30, &start_ms, &error) < 0)
        require_clear(&error);
    options.log_dir = "gs://bucket";

    json_auto_t *translated = pathways_request(&options, 1000);

    require_storable(effective);
    require_storable(warnings);
    require_storable(translated);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size);
    json_auto_t *body = NULL;
    struct error error = {0};

    if (body_parse(text, size, &body, &error) < 0) {
        require_clear(&error);
        return 0;
    }

    json_auto_t *request = clean_with(options_clean, body);

    json_decref(clean_with(rule_clean, body));
    if (request)
        use_request(request);
    return 0;
}
