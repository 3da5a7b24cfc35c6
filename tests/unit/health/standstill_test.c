/* Stalls, the odd host, and crashes. */
#include "tests/unit/health/ward.h"

static void hang(struct ward *ward, size_t host, int seconds)
{
    ward->hosts[host].own_ms = 1;
    ward_pause(ward, seconds);
    ward->hosts[host].own_ms = 0;
}

TEST(a_stall_names_the_host_that_does_not_wait_and_ends_with_the_next_step)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    hang(&ward, 2, 59);
    assert_health(&ward, "slow", "not yet a stall. It is in load_batch");
    assert_incidents(&ward, 0);
    hang(&ward, 2, 41);
    assert_health(&ward, "stalled",
                  "no step for 100 s. w2 is in load_batch (train.py:42), while w0 and w1 are waiting");

    const json_t *incident =
        assert_incident(&ward, "{'hosts': ['w2'], 'source': '/app/train.py:42', 'ended_at': null}", "");

    assert_json(
        json_object_get(json_array_get(json_object_get(json_object_get(incident, "stacks"), "groups"), 0),
                        "hosts"),
        "['w2']");
    ward.hosts[2].event =
        "'type': 'long_step', 'ms': 1e5, 'lost_ms': 1e5, 'longest_ms': 1e5, 'places': [{" LOADING
        ", 'ms': 1e5}]";
    ward_pass(&ward, 30);
    assert_health(&ward, "ok", "It had a stall incident");
    assert_near(json_get_number(assert_incidents(&ward, 1), "lost_ms"), 100000, 1100);
    hang(&ward, 2, 70);
    assert_incident(&ward, "{'count': 2, 'ended_at': null}", "");
}

TEST(no_host_differs_is_a_verdict)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    ward_pause(&ward, 62);
    assert_incident(&ward, "{'hosts': []}",
                    "No host differs: all 3 are waiting for the devices in train (train.py:90). If this "
                    "lasts, suspect a device or the network");
}

TEST(a_silent_host_is_the_suspect)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    ward.hosts[1].silent = true;
    ward_pause(&ward, 62);
    assert_incident(&ward, "{'hosts': ['w1']}", "w1 does not answer, while w0 and w2 are waiting");
}

TEST(so_is_a_job_that_falls_silent_altogether)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.hosts[0].silent = true;
    ward_pause(&ward, 62);
    assert_health(&ward, "stalled",
                  "w0 does not answer. A silent host is frozen, cut off, or in C code that holds the GIL.");
}

TEST(a_service_that_stood_still_itself_blames_nobody)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.now_ms += HOUR_MS;
    ward_tick(&ward);
    ward_pass(&ward, 5);
    assert_incidents(&ward, 0);
}

TEST(long_steps_get_ten_of_their_own)
{
    WARD(ward, 1, 20000);
    ward_pass(&ward, 1000);
    hang(&ward, 0, 170);
    assert_incidents(&ward, 0);
    hang(&ward, 0, 35);
    assert_incidents(&ward, 1);
}

TEST(a_compilation_in_the_first_step_is_no_usual_step)
{
    WARD(ward, 1, 30);
    ward.hosts[0].fields = "'compiled_ago_ms': 1000";
    ward_pass(&ward, 1);
    ward.hosts[0].fields = NULL;
    host_on_step_times(ward.hosts[0].health, NULL, 120000);
    hang(&ward, 0, 62);
    assert_incidents(&ward, 1);
}

TEST(compiling_evaluating_serving_and_ending_are_no_stall)
{
    static const char *const cases[][4] = {
        {"'compiled_ago_ms': 50", NULL, "ok", "because it is compiling"},
        {"'program_ago_ms': 50", NULL, "ok", "as in an evaluation"},
        {"'stall_after_ms': 0", NULL, "ok", "allowed to"},
        {"'stall_after_ms': 3600000", NULL, "slow", "not yet a stall"},
        {NULL, "'type': 'exit'", "unknown", "has ended"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        WARD(ward, 1, 100);
        ward_pass(&ward, 30);
        ward.hosts[0].fields = cases[i][0];
        ward.hosts[0].event = cases[i][1];
        hang(&ward, 0, 600);
        assert_health(&ward, cases[i][2], cases[i][3]);
        assert_incidents(&ward, 0);
    }
}

static json_t *stacks_of_many(size_t count, bool pathways)
{
    struct stacks *stacks = stacks_new(true, pathways);

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = text_format("w%zu", i), *frames = text_format("u\tf\tf.py:%zu", i);
        struct thread threads[] = {{"main", true, {"f", "f.py:1", "", "", ACTIVITY_DEVICE}, frames},
                                   {"other", false, {"", "", "", ""}, frames}};

        stacks_add(stacks, name, (int64_t)i, &(struct threads){2, threads});
    }

    json_t *document = stacks_to_json(stacks, false);

    stacks_free(stacks);
    return document;
}

TEST(stacks_that_all_differ_are_bounded_and_no_loop_is_lost)
{
    json_auto_t *document = stacks_of_many(4096, false);
    size_t index, loops = 0;
    json_t *group;

    json_array_foreach(json_object_get(document, "groups"), index, group) {
        loops += json_get_boolean(group, "loop") ? json_array_size(json_object_get(group, "hosts")) : 0;
    }
    assert_int_equal(loops, 4096);
    assert_in_range(index, 1024, 1025);
}

TEST(on_pathways_the_stacks_say_what_they_cover)
{
    json_auto_t *document = stacks_of_many(1, true);

    assert_mentions(json_get_text(document, "verdict"), "only the head");
}

#define EXCEPTION(name, fatal) \
    "'type': 'exception', 'name': '" name "', 'message': 'm', 'thread': 't', 'fatal': " fatal ", " LOADING

TEST(the_first_exception_is_the_crash_and_what_follows_is_not)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    ward.hosts[1].event = EXCEPTION("ValueError", "true");
    ward_pause(&ward, 100);
    assert_health(&ward, "stalled",
                  "crashed on w1 after 300 steps, in load_batch (train.py:42), with ValueError: m.");
    ward.hosts[0].event = EXCEPTION("JaxRuntimeError", "true");
    ward_pause(&ward, 1);
    for (size_t i = 0; i < 3; i++)
        host_depart(TAKE(ward.hosts[i].health), DEPARTURE_HUNG_UP);
    assert_health(&ward, "unknown", "ValueError");
    assert_incident(&ward, "{'kind': 'crash', 'hosts': ['w1'], 'count': 1}", "");

    ward_join(&ward, 0, "restarted");
    assert_health(&ward, "unknown", "no step yet");
    ward_pass(&ward, 30);
    ward.hosts[0].event = EXCEPTION("ValueError", "true");
    ward_pass(&ward, 1);
    assert_incident(&ward, "{'count': 2}", "ValueError");
}

TEST(crashes_of_one_host_in_each_run_are_not_a_crash_of_every_host)
{
    WARD(ward, 2, 100);
    for (size_t run = 0; run < 2; run++) {
        ward_pass(&ward, 30);
        ward.hosts[run].event = EXCEPTION("ValueError", "true");
        ward_pause(&ward, 1);
        for (size_t i = 0; i < 2; i++)
            host_depart(TAKE(ward.hosts[i].health), DEPARTURE_HUNG_UP);
        ward_join(&ward, 0, run ? "third 0" : "second 0");
        ward_join(&ward, 1, run ? "third 1" : "second 1");
    }
    assert_incident(&ward, "{'count': 2, 'hosts': ['w1']}", "crashed on w1");
}

TEST(a_kill_is_put_down_to_memory_only_if_that_was_nearly_full)
{
    for (int full = 0; full <= 1; full++) {
        WARD(ward, 1, 100);
        ward.hosts[0].host_bytes = full ? 7900000000 : 1000000000;
        ward_pass(&ward, 30);
        host_depart(ward.hosts[0].health, DEPARTURE_HUNG_UP);
        assert_incident(&ward, "{'hosts': ['w0']}", "w0 was killed after 300 steps");
        assert_health(&ward, "unknown",
                      full ? "using 7.9 GB of its 8.0 GB of host memory. That is nearly full" : "Look for");
    }
}

TEST(a_job_that_has_hung_up_is_neither_healthy_nor_stalled)
{
    WARD(ward, 1, 100);
    ward.hosts[0].fields = "'stall_after_ms': 1000";
    ward_pass(&ward, 30);
    host_on_hang_up(ward.hosts[0].health);
    for (int i = 0; i < 13; i++)
        ward_tick(&ward);
    assert_health(&ward, "unknown", "lost its connection");
    assert_incidents(&ward, 0);
    ward_pass(&ward, 1);
    assert_health(&ward, "ok", "");
}

TEST(a_host_that_comes_back_did_not_crash)
{
    WARD(ward, 2, 100);
    ward_pass(&ward, 30);
    host_depart(TAKE(ward.hosts[1].health), DEPARTURE_SILENT);
    ward_pass(&ward, 30);
    ward_join(&ward, 1, NULL);
    ward_pass(&ward, 10);
    assert_incident(&ward, "{}", "w1 vanished for 30 s and came back");
    assert_health(&ward, "ok", "healthy");
}

TEST(a_poll_that_comes_after_the_leave_makes_no_crash)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    host_depart(ward.hosts[0].health, DEPARTURE_ANNOUNCED);
    ward_join(&ward, 0, NULL);
    host_on_poll(ward.hosts[0].health, RECORDER_ON, 0);
    host_depart(ward.hosts[0].health, DEPARTURE_HUNG_UP);
    assert_incidents(&ward, 0);
    assert_health(&ward, "unknown", "has ended");
}

TEST(a_stall_tells_of_the_thread_that_died_before_it)
{
    WARD(ward, 1, 100);
    ward.hosts[0].event = EXCEPTION("OSError", "false");
    ward_pass(&ward, 30);
    assert_health(&ward, "ok", "crash incident");
    ward.hosts[0].place = LOCKED;
    hang(&ward, 0, 62);
    assert_health(&ward, "stalled", "a lock or a queue in train (train.py:70). Thread t died in load_batch");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_names_the_host_that_does_not_wait_and_ends_with_the_next_step),
        cmocka_unit_test(no_host_differs_is_a_verdict),
        cmocka_unit_test(a_silent_host_is_the_suspect),
        cmocka_unit_test(so_is_a_job_that_falls_silent_altogether),
        cmocka_unit_test(a_service_that_stood_still_itself_blames_nobody),
        cmocka_unit_test(long_steps_get_ten_of_their_own),
        cmocka_unit_test(a_compilation_in_the_first_step_is_no_usual_step),
        cmocka_unit_test(compiling_evaluating_serving_and_ending_are_no_stall),
        cmocka_unit_test(stacks_that_all_differ_are_bounded_and_no_loop_is_lost),
        cmocka_unit_test(on_pathways_the_stacks_say_what_they_cover),
        cmocka_unit_test(the_first_exception_is_the_crash_and_what_follows_is_not),
        cmocka_unit_test(crashes_of_one_host_in_each_run_are_not_a_crash_of_every_host),
        cmocka_unit_test(a_kill_is_put_down_to_memory_only_if_that_was_nearly_full),
        cmocka_unit_test(a_job_that_has_hung_up_is_neither_healthy_nor_stalled),
        cmocka_unit_test(a_host_that_comes_back_did_not_crash),
        cmocka_unit_test(a_poll_that_comes_after_the_leave_makes_no_crash),
        cmocka_unit_test(a_stall_tells_of_the_thread_that_died_before_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
