/* Which rises of memory are incidents, and which line is blamed. */
#include "tests/unit/health/health_checks.h"

static json_t *show_arrays(struct ward *ward, size_t host, const struct arrays *arrays)
{
    return job_on_arrays(ward->job, &(struct speaker){ward->hosts[host].agent, ward->hosts[host].name},
                         arrays, ward->now_ms);
}

/* The model is always the largest. Another line holds the given part of what the host has gained. */
static void pass_with_arrays(struct ward *ward, int seconds, double part)
{
    for (int i = 0; i < seconds; i++) {
        ward_pass(ward, 1);

        const int64_t kept = (int64_t)(part * (double)(ward->hosts[0].host_bytes - 1000000000));
        const struct arrays arrays = {
            900000000 + kept,
            20,
            2,
            {{"init", "/app/m.py:1", 900000000, 10}, {"log", "/app/m.py:2", kept, 10}}};

        if (ward->wants_arrays)
            json_decref(show_arrays(ward, 0, &arrays));
        ward->wants_arrays = false;
    }
}

TEST(the_line_that_grows_is_blamed_and_not_the_largest)
{
    WARD(ward, 1, 100);
    ward.hosts[0].growth = 10000000;
    pass_with_arrays(&ward, 30, 1);
    assert_incident(&ward, "{'kind': 'memory_growth', 'source': '/app/m.py:2', 'ended_at': null}",
                    "1.0 MB a step, and at that rate is full in 11 min");
    assert_health(&ward, "ok", "The arrays made in log (m.py:2) pile up.");
    ward.hosts[0].growth = 0;
    pass_with_arrays(&ward, 200, 1);
    assert_true(json_is_string(json_object_get(assert_incidents(&ward, 1), "ended_at")));
}

TEST(one_hosts_leak_is_not_told_of_another)
{
    const struct arrays arrays = {900000000, 10, 1, {{"init", "/app/m.py:1", 900000000, 10}}};

    WARD(ward, 2, 100);
    ward.hosts[0].growth = 10000000;
    pass_with_arrays(&ward, 30, 1);
    assert_incident(&ward, "{'source': '/app/m.py:2', 'hosts': ['w0']}", "pile up");

    json_auto_t *answer = show_arrays(&ward, 1, &arrays);

    assert_null(strstr(json_get_text(answer, "verdict"), "piling up"));
}

TEST(the_host_that_leaks_is_asked_for_its_arrays_and_not_the_fullest)
{
    WARD(ward, 2, 100);
    ward.hosts[1].host_bytes *= 3;
    ward_pass(&ward, 10);
    assert_string_equal(job_fullest_agent(ward.job), ward.hosts[1].agent);
    ward.hosts[0].growth = 10000000;
    pass_with_arrays(&ward, 40, 1);
    assert_string_equal(job_fullest_agent(ward.job), ward.hosts[0].agent);
}

TEST(no_line_is_blamed_for_what_is_not_in_arrays)
{
    WARD(ward, 1, 100);
    ward.hosts[0].growth = 10000000;
    pass_with_arrays(&ward, 60, 0.01);
    assert_incident(&ward, "{'source': null}", "JAX's arrays do not account for it");
}

TEST(a_slow_leak_is_found_beneath_what_comes_and_goes)
{
    uint64_t seed = 1;
    int64_t noise = 0;

    WARD(ward, 1, 100);
    ward.hosts[0].growth = 100000;
    ward.poll_ms = 30 * SECOND_MS;
    for (int i = 0; i < 3 * 120; i++) {
        ward.hosts[0].host_bytes -= noise;
        ward.hosts[0].host_bytes += noise = (int64_t)random_below(&seed, 50000000);
        ward_pass(&ward, 30);
    }
    assert_incident(&ward, "{'count': 1, 'ended_at': null}", "Host memory rose");
}

TEST(jumps_swings_and_traces_are_no_leak)
{
    uint64_t seed = 1;

    WARD(ward, 1, 100);
    for (int i = 0; i < 1200; i++) {
        const bool traced = i % 300 > 270;

        ward.is_traced = traced;
        ward.hosts[0].host_bytes += traced ? 20000000 : i == 1000 ? 500000000 : 0;
        ward.hosts[0].growth = (i % 2 ? 1 : -1) * (int64_t)(20000000 + random_below(&seed, 1000));
        ward_pass(&ward, 1);
    }
    assert_incidents(&ward, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_line_that_grows_is_blamed_and_not_the_largest),
        cmocka_unit_test(one_hosts_leak_is_not_told_of_another),
        cmocka_unit_test(the_host_that_leaks_is_asked_for_its_arrays_and_not_the_fullest),
        cmocka_unit_test(no_line_is_blamed_for_what_is_not_in_arrays),
        cmocka_unit_test(a_slow_leak_is_found_beneath_what_comes_and_goes),
        cmocka_unit_test(jumps_swings_and_traces_are_no_leak),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
