/* Incidents in the database: their pages, their bounds, and a restart. */
#include "core/base/clock.h"
#include "storage/database/store.h"
#include "tests/unit/checks.h"

#define NOW_MS INT64_C(1800000000123)

static struct store *open_store(void)
{
    struct store *store = NULL;
    struct error error;

    clock_inject(NOW_MS);
    assert_done(store_open(":memory:", STORE_WRITER, &store, &error));
    return store;
}

static void put(struct store *store, int number, const char *target, const char *kind, bool lasting)
{
    json_auto_t *incident = json_pack("{so ss ss so}", "id", json_sprintf("%d", number), "target", target,
                                      "kind", kind, "ended_at", time_to_json(lasting ? 0 : NOW_MS));
    struct error error;

    assert_done(store_incident_put(store, kind, incident, true, &error));
}

/* The ids on all pages, with a space after each. */
static char *list(struct store *store, const char *target, const char *kind, size_t limit)
{
    struct incident_filter filter = {target, kind, 0, limit};
    struct buffer ids = {0};
    struct error error;

    buffer_add(&ids, "", 0);
    do {
        json_auto_t *page = NULL;

        assert_done(store_incidents(store, &filter, &page, &filter.cursor, &error));
        assert_in_range(json_array_size(page), 0, limit);
        for (size_t i = 0; i < json_array_size(page); i++)
            buffer_print(&ids, "%s ", json_get_text(json_array_get(page, i), "id"));
    } while (filter.cursor);
    return ids.data;
}

static void assert_listed(struct store *store, const char *target, const char *kind, const char *expected)
{
    AUTO_FREE char *ids = list(store, target, kind, 2);

    assert_string_equal(ids, expected);
}

TEST(pages_are_filtered_and_a_change_keeps_its_place)
{
    AUTO_STORE struct store *store = open_store();

    for (int i = 0; i < 8; i++)
        put(store, i, i % 2 ? "a" : "b", i % 3 ? "stall" : "crash", true);
    put(store, 1, "a", "stall", false);
    assert_listed(store, NULL, NULL, "7 6 5 4 3 2 1 0 ");
    assert_listed(store, "a", NULL, "7 5 3 1 ");
    assert_listed(store, NULL, "crash", "6 3 0 ");
    assert_listed(store, "a", "stall", "7 5 1 ");
    assert_listed(store, "c", NULL, "");
}

static size_t count(struct store *store, const char *target)
{
    AUTO_FREE char *ids = list(store, target, NULL, 1000);
    size_t spaces = 0;

    for (const char *at = ids; *at; at++)
        spaces += *at == ' ';
    return spaces;
}

TEST(their_number_is_bounded_for_each_target_and_for_all)
{
    AUTO_STORE struct store *store = open_store();

    put(store, 0, "quiet", "crash", false);
    for (int i = 1; i <= 1100; i++)
        put(store, i, "noisy", "crash", false);
    assert_int_equal(count(store, "noisy"), 1000);
    assert_listed(store, "quiet", NULL, "0 ");
    for (int i = 2000; i < 11100; i++)
        put(store, i, (char[]){(char)('a' + i % 26), (char)('a' + i / 26 % 26), 0}, "crash", false);
    assert_in_range(count(store, NULL), 9900, 10000);
    assert_listed(store, "quiet", NULL, "");
}

TEST(those_of_no_live_attempt_end_and_old_ones_expire)
{
    AUTO_STORE struct store *store = open_store();
    json_auto_t *incident = NULL;
    struct error error;

    put(store, 0, "a", "crash", false);
    put(store, 1, "a", "stall", true);
    clock_inject(NOW_MS + 91 * DAY_MS);
    assert_done(store_incidents_expire(store, &error));
    assert_listed(store, NULL, NULL, "1 ");
    assert_done(store_incidents_end_strays(store, &error));
    assert_int_equal(store_incident_by_cause(store, "a", "stall", &incident, &error), 1);
    assert_int_equal(time_from_json(json_object_get(incident, "ended_at")), NOW_MS);
    assert_refused(store_incident_get(store, "0", &incident, &error), ERROR_NOT_FOUND, "GET /incidents");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_are_filtered_and_a_change_keeps_its_place),
        cmocka_unit_test(their_number_is_bounded_for_each_target_and_for_all),
        cmocka_unit_test(those_of_no_live_attempt_end_and_old_ones_expire),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
