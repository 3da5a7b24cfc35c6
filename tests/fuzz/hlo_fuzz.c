/* Any bytes in the place of a program's HLO give origins or a clear error, and valid text. */
#include "analysis/xspace/hlo.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/hlo_builder.h"
#include "tests/support/xspace_builder.h"

static void check_text(const char *text)
{
    AUTO_FREE char *copy = text_copy(text);

    REQUIRE(!copy || text_mend(copy));
}

static void check(const void *data, size_t size)
{
    AUTO_INPUT struct input *input = input_from_memory(data, size);
    AUTO(window_clear) struct window window = {input};
    AUTO(hlo_store_clear) struct hlo_store store = {0};
    AUTO(hlo_clear) struct hlo hlo = {0};
    AUTO_BUFFER struct buffer arguments = {0};
    struct error error = {0};

    if (hlo_read(&hlo, &window, (struct extent){0, size}, &store, &error) < 0 ||
        hlo_read_arguments(&hlo, &window, &arguments, &error) < 0)
        REQUIRE(error.code == ERROR_CORRUPT_TRACE);

    const struct origin *origin = hlo_find(&hlo, "op");

    check_text(origin ? origin->scope : NULL);
    check_text(origin ? origin->source : NULL);
    check_text(hlo.call_site);
    check_text(arguments.data);
}

/* Chance alone seldom nests four messages, so the input is also tried as part of a sound program. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hlo_builder hlo = {0};
    struct buffer *const places[] = {&hlo.module, &hlo.computation, &hlo.frames};

    check(data, size);
    if (size == 0)
        return 0;

    AUTO_FREE char *text = text_copy_n((const char *)data + 1, size - 1);

    build_instruction(&hlo,
                      (struct instruction){"dot", "dot", text, .frame = build_frame(&hlo, 2, text, "f", 1)});
    build_computation(&hlo, 1, true);
    build_instruction(&hlo, (struct instruction){"op", "fusion", .calls = 1});
    if (data[0] % 4 < COUNT(places))
        buffer_add(places[data[0] % 4], data + 1, size - 1);

    AUTO_BUFFER struct buffer proto = build_proto(&hlo, "jit_f");

    check(proto.data, proto.size);
    return 0;
}
