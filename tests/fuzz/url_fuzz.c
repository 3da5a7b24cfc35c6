/* Paths, queries and Range headers. */
#include "api/parse.h"
#include "api/routes.h"
#include "tests/fuzz/fuzz.h"

static void check_path(const char *text)
{
    struct request request = {.method = "GET"};
    struct error error = {0};

    if (url_read_path(text, &request.path, &error) < 0) {
        require_clear(&error);
        return;
    }

    const struct route *route = routes_find(&request);

    REQUIRE(!route || (strchr(route->path, '{') != NULL) == (request.params[0] != NULL));
    require_storable(request.path);
    json_decref(request.path);
}

static void check_query(const char *text)
{
    json_auto_t *form = NULL, *clean = NULL;
    struct error error = {0};

    if (url_read_form(text, &form, &error) < 0 ||
        fields_clean(history_query, form, REFUSE_UNKNOWN, &clean, &error) < 0)
        require_clear(&error);
    else
        require_storable(clean);
}

static void check_range(const char *text, uint64_t size)
{
    uint64_t offset, length;

    if (range_parse(text, size, &offset, &length) == RANGE_PART)
        REQUIRE(length > 0 && offset < size && length <= size - offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size);

    check_path(text);
    check_query(text);
    check_range(text, 0);
    check_range(text, 1000);
    return 0;
}
