#include "core/base/clock.h"
#include "tests/unit/checks.h"

TEST(mending_agrees_with_jansson_on_what_is_utf8)
{
    static const unsigned char bytes[] = {'a',  0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF,
                                          0xC0, 0xC2, 0xE0, 0xED, 0xF0, 0xF4, 0xF5};
    uint64_t seed = 1;

    for (int round = 0; round < 50000; round++) {
        char text[6] = "";

        for (size_t i = 0, length = random_below(&seed, sizeof text); i < length; i++)
            text[i] = (char)bytes[random_below(&seed, COUNT(bytes))];

        json_auto_t *before = json_string(text);

        assert_int_equal(text_mend(text), before != NULL);

        json_auto_t *after = json_string(text);

        assert_non_null(after);
    }
}

TEST(cutting_never_leaves_half_a_character)
{
    char room[4];

    TEXT_PRINT(room, "%s", "ab\u00E9");
    assert_string_equal(room, "ab?");
}

TEST(whole_numbers_come_in_any_spelling)
{
    static const char *const same[] = {"2000", "2000.0", "2e3", "+2000", "02000", "2.0E+3"};
    static const char *const others[] = {
        "", "2000.5", "2,000", "2s", "0x10", "nan", "inf", "1e19", "9223372036854775808"};
    int64_t value = 0;

    for (size_t i = 0; i < COUNT(same); i++)
        assert_true(text_to_integer(same[i], &value) && value == 2000);
    for (size_t i = 0; i < COUNT(others); i++)
        assert_false(text_to_integer(others[i], &value));
    assert_true(text_to_integer("9223372036854775807", &value) && value == INT64_MAX);
}

TEST(distance_counts_edits_and_ignores_spelling)
{
    assert_int_equal(text_distance("duration_ms", "Duration-Ms"), 0);
    assert_int_equal(text_distance("kitten", "sitting"), 3);
    assert_int_equal(text_distance("", "abc"), 3);
}

TEST(numbers_are_printed_short_and_exact)
{
    json_auto_t *plain = json_of("[0.1]"), *exact = json_of("[0.30000000000000004]");
    AUTO_FREE char *short_text = json_print(plain);
    AUTO_FREE char *long_text = json_print(exact);

    assert_string_equal(short_text, "[0.1]");
    assert_string_equal(long_text, "[0.30000000000000004]");
}

TEST(times_survive_their_text)
{
    uint64_t seed = 2;

    assert_string_equal(time_to_text(1798191000123).text, "2026-12-25T09:30:00.123Z");
    for (int round = 0; round < 1000; round++) {
        const int64_t time_ms = (int64_t)random_below(&seed, 1 << 30) * 4001 + 1;
        json_auto_t *json = time_to_json(time_ms);

        assert_int_equal(time_from_json(json), time_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mending_agrees_with_jansson_on_what_is_utf8),
        cmocka_unit_test(cutting_never_leaves_half_a_character),
        cmocka_unit_test(whole_numbers_come_in_any_spelling),
        cmocka_unit_test(distance_counts_edits_and_ignores_spelling),
        cmocka_unit_test(numbers_are_printed_short_and_exact),
        cmocka_unit_test(times_survive_their_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
