/* Stalls, the odd host, and endings. */
#include "tests/unit/health/health_checks.h"

TEST(a_stall_names_the_host_that_does_not_wait_and_ends_with_the_next_step)
{
    for (int is_blind = 0; is_blind <= 1; is_blind++) {
        WARD(ward, 3, 100);
        ward.is_blind = is_blind;
        ward.odd = 2;
        ward_pass(&ward, 30);
        ward_hold(&ward, LOADING, 58);
        assert_health(&ward, "slow", "not yet a stall. w2 is in load_batch");
        assert_incidents(&ward, 0);
        ward_hold(&ward, LOADING, 42);
        assert_health(&ward, "stalled", "w2 is in load_batch (train.py:42), while w0 and w1 are waiting");

        const json_t *incident =
            assert_incident(&ward, "{'hosts': ['w2'], 'source': '/app/train.py:42', 'ended_at': null}", "");

        assert_fields(json_array_get(json_object_get(json_object_get(incident, "stacks"), "groups"), 0),
                      "{'hosts': ['w2']}");
        ward_pass(&ward, 30);
        assert_health(&ward, "ok", is_blind ? "Steps take 100 ms" : "healthy");
        assert_near(json_get_number(assert_incidents(&ward, 1), "lost_ms"), 100000, 1100);
        assert_incident(&ward, "{}", "w2 was in load_batch (train.py:42), while w0 and w1 were waiting");
        ward.odd = 1;
        ward_hold(&ward, LOADING, 70);
        assert_fields(assert_incidents(&ward, 2), "{'hosts': ['w1'], 'count': 1, 'ended_at': null}");
        assert_string_equal(ward.events.data, "opened ended opened ");
    }
}

TEST(a_stall_goes_on_though_late_facts_make_it_shorter_than_the_limit)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    ward_hold(&ward, WAITING, 10);
    ward.hosts[1].is_silent = true;
    ward_tell(&ward, 1, "s 0 %d %d 0 0 0 0", COMPILING, DEVICES_IDLE);
    ward_hold(&ward, WAITING, 53);
    assert_string_equal(ward.events.data, "opened ");
    ward.hosts[1].is_silent = false;
    ward_hold(&ward, WAITING, 30);
    assert_string_equal(ward.events.data, "opened ");
    ward_pass(&ward, 5);
    assert_true(text_starts(ward.events.data, "opened ended "));
}

TEST(no_host_differs_is_a_verdict)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    ward_hold(&ward, WAITING, 62);
    assert_incident(&ward, "{'hosts': []}",
                    "No host differs: all 3 are waiting for the devices in train (train.py:90). If this "
                    "lasts, suspect a device or the network");
}

TEST(a_silent_host_is_the_suspect)
{
    for (size_t silent = 0; silent < 2; silent++) {
        WARD(ward, 3, 100);
        ward_pass(&ward, 30);
        ward.hosts[silent].is_silent = true;
        ward_hold(&ward, WAITING, 64);
        assert_incident(&ward, silent ? "{'hosts': ['w1']}" : "{'hosts': ['w0']}", "does not answer, while");
    }
}

TEST(so_is_a_job_that_falls_silent_altogether)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.hosts[0].is_silent = true;
    ward_hold(&ward, WAITING, 64);
    assert_health(&ward, "stalled",
                  "w0 does not answer. A silent host is frozen, cut off, or in C code that holds the GIL.");
}

TEST(a_service_that_stood_still_itself_blames_nobody)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.poll_ms = HOUR_MS;
    ward_pass(&ward, 600);
    job_review(ward.job, false, ward.now_ms);
    ward.poll_ms = SECOND_MS;
    ward_pass(&ward, 5);
    assert_incidents(&ward, 0);
}

TEST(long_steps_get_ten_of_their_own)
{
    WARD(ward, 1, 20000);
    ward.poll_ms = 3 * SECOND_MS;
    ward_pass(&ward, 400);
    ward_hold(&ward, LOADING, 170);
    assert_incidents(&ward, 0);
    ward_hold(&ward, LOADING, 35);
    assert_incidents(&ward, 1);
}

TEST(a_loop_that_polls_has_stalled)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    for (int i = 1; i <= 130; i++) {
        ward_hold(&ward, POLLING, 0.5);
        ward_tell(&ward, 0, "l 3 %d 0", i);
    }
    assert_incident(&ward, "{'kind': 'stall', 'source': '/app/train.py:42'}", "");
}

TEST(outside_the_loop_it_takes_ten_times_the_limit)
{
    for (int is_after = 0; is_after <= 1; is_after++) {
        WARD(ward, 2, 100);
        ward.poll_ms = 3 * SECOND_MS;
        ward.odd = is_after ? -1 : 1;
        ward_pass(&ward, is_after ? 30 : 0);
        ward_hold(&ward, is_after ? ENDING : STARTING, 590);
        assert_health(&ward, "unknown",
                      is_after ? "left its loop" : "w1 is in fetch_config (train.py:12), while w0");
        assert_incidents(&ward, 0);
        ward_hold(&ward, is_after ? ENDING : STARTING, 20);
        assert_incident(&ward,
                        is_after ? "{'source': '/app/train.py:65'}"
                                 : "{'source': '/app/train.py:12', 'hosts': ['w1']}",
                        "no progress for 10 min");
    }
}

TEST(compiling_evaluating_and_serving_are_no_stall)
{
    static const struct {
        enum spot spot;
        const char *setting, *health, *words;
    } cases[] = {
        {COMPILING, "", "ok", "because it is compiling"},
        {EVALUATING, "", "ok", "as in an evaluation"},
        {LOADING, "stall_after_ms 0", "ok", "allowed to"},
        {LOADING, "stall_after_ms 3600000", "slow", "not yet a stall"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        WARD(ward, 1, 100);
        ward.poll_ms = 3 * SECOND_MS;
        ward_tell(&ward, 0, "set %s", cases[i].setting);
        ward_pass(&ward, 30);
        ward_hold(&ward, cases[i].spot, 200);
        assert_health(&ward, cases[i].health, cases[i].words);
        assert_incidents(&ward, 0);
    }
}

static json_t *stacks_of_many(size_t count, bool pathways)
{
    struct stacks *stacks = stacks_new(true, pathways);

    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = text_format("w%zu", i), *frames = text_format("u\tf\tf.py:%zu", i);
        struct thread threads[] = {{"main", THREAD_LOOP, {"f", "f.py:1", ACTIVITY_DEVICE}, frames},
                                   {"other", THREAD_OTHER, {"", ""}, frames}};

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

static void raise_on(struct ward *ward, size_t host, const char *name, bool is_fatal)
{
    ward_tell(ward, host, "raise %" PRId64 " %d t %s m host load_batch /app/train.py:42", ward_age_ms(ward),
              is_fatal, name);
}

static void lose_all(struct ward *ward)
{
    ward_poll(ward);
    for (size_t i = 0; i < ward->host_count; i++)
        ward_lose(ward, i, SEEN_HUNG_UP);
}

TEST(the_first_exception_is_the_crash_and_what_follows_is_not)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    raise_on(&ward, 1, "ValueError", true);
    ward_hold(&ward, WAITING, 100);
    assert_health(&ward, "stalled",
                  "failed on w1 after 300 steps, in load_batch (train.py:42), with ValueError: m.");
    raise_on(&ward, 0, "JaxRuntimeError", true);
    lose_all(&ward);
    assert_health(&ward, "unknown", "ValueError");
    assert_incident(&ward, "{'kind': 'crash', 'hosts': ['w1'], 'count': 1}", "");
}

TEST(a_collective_that_fails_just_before_a_host_is_missed_is_not_the_crash)
{
    for (int is_killed = 0; is_killed <= 1; is_killed++) {
        WARD(ward, 2, 100);
        ward_pass(&ward, 30);
        ward_poll(&ward);
        ward_tell(&ward, 0, "raise %" PRId64 " 1 main JaxRuntimeError Gloo~all-reduce~failed",
                  ward_age_ms(&ward));
        ward_poll(&ward);
        ward_hold(&ward, WAITING, 0.1);
        if (is_killed)
            ward_lose(&ward, 1, SEEN_CLOSING);
        ward_hold(&ward, WAITING, 10);
        if (is_killed)
            ward_lose(&ward, 1, SEEN_HUNG_UP);
        ward_hold(&ward, WAITING, 5);
        assert_incident(&ward, is_killed ? "{'hosts': ['w1']}" : "{'hosts': ['w0']}",
                        is_killed ? "was killed on w1" : "Gloo all-reduce failed");
    }
}

TEST(each_attempts_crash_is_an_incident_of_its_own)
{
    WARD(ward, 2, 100);
    for (size_t run = 0; run < 2; run++) {
        ward_pass(&ward, 30);
        raise_on(&ward, run, "ValueError", true);
        ward_hold(&ward, WAITING, 1);
        lose_all(&ward);
        ward_restart(&ward);
    }
    assert_fields(assert_incidents(&ward, 2), "{'count': 1, 'hosts': ['w1']}");
    assert_string_equal(ward.events.data, "opened opened ");
}

TEST(a_kill_is_put_down_to_memory_only_if_that_was_nearly_full)
{
    for (int full = 0; full <= 1; full++) {
        WARD(ward, 1, 100);
        ward.hosts[0].host_bytes = full ? 7900000000 : 1000000000;
        ward_pass(&ward, 30);
        lose_all(&ward);
        assert_incident(&ward, "{'hosts': ['w0']}", "was killed after 300 steps");
        assert_health(&ward, "unknown",
                      full ? "using 7.9 GB of its 8.0 GB of host memory. That is nearly full" : "Look for");
    }
}

TEST(only_a_status_other_than_0_is_a_failure)
{
    static const char *const cases[][3] = {
        {"status 0", "finished", "This run took"},
        {"interrupt 1", "interrupted", "was interrupted"},
        {"status 3 main /app/train.py:7 no~data", "failed",
         "status 3 in main (train.py:7), saying: no data."},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        WARD(ward, 1, 100);
        ward_pass(&ward, 30);
        ward_tell(&ward, 0, "exit %" PRId64 " %s", ward_age_ms(&ward), cases[i][0]);
        lose_all(&ward);
        ward_pass(&ward, 700);
        assert_health(&ward, "unknown", cases[i][2]);
        assert_incidents(&ward, *cases[i][1] == 'f' && cases[i][1][1] == 'a');

        json_auto_t *run = ward_account(&ward);

        assert_string_equal(json_get_text(run, "state"), cases[i][1]);
    }
}

TEST(a_job_that_has_hung_up_is_neither_healthy_nor_stalled)
{
    WARD(ward, 1, 100);
    ward_tell(&ward, 0, "set stall_after_ms 1000");
    ward_pass(&ward, 30);
    ward_lose(&ward, 0, SEEN_CLOSING);
    ward_pass(&ward, 13);
    assert_health(&ward, "unknown", "lost its connection");
    assert_incidents(&ward, 0);
    ward.hosts[0].is_gone = false;
    ward_pass(&ward, 1);
    assert_health(&ward, "ok", "");
}

TEST(a_host_that_comes_back_did_not_crash)
{
    WARD(ward, 2, 100);
    ward_pass(&ward, 30);
    ward_lose(&ward, 1, SEEN_SILENT);
    ward_pass(&ward, 30);
    ward.hosts[1].is_gone = false;
    ward_pass(&ward, 10);
    assert_incident(&ward, "{}", "w1 vanished for 30.");
    assert_health(&ward, "ok", "healthy");
}

TEST(a_stall_tells_of_the_thread_that_died_before_it)
{
    WARD(ward, 1, 100);
    raise_on(&ward, 0, "OSError", false);
    ward_pass(&ward, 30);
    assert_incident(&ward, "{'kind': 'crash'}",
                    "Thread t died in load_batch (train.py:42), with OSError: m.");
    ward_hold(&ward, LOCKED, 62);
    assert_health(&ward, "stalled", "waiting in train (train.py:70). Thread t died in load_batch");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_names_the_host_that_does_not_wait_and_ends_with_the_next_step),
        cmocka_unit_test(a_stall_goes_on_though_late_facts_make_it_shorter_than_the_limit),
        cmocka_unit_test(no_host_differs_is_a_verdict),
        cmocka_unit_test(a_silent_host_is_the_suspect),
        cmocka_unit_test(so_is_a_job_that_falls_silent_altogether),
        cmocka_unit_test(a_service_that_stood_still_itself_blames_nobody),
        cmocka_unit_test(long_steps_get_ten_of_their_own),
        cmocka_unit_test(a_loop_that_polls_has_stalled),
        cmocka_unit_test(outside_the_loop_it_takes_ten_times_the_limit),
        cmocka_unit_test(compiling_evaluating_and_serving_are_no_stall),
        cmocka_unit_test(stacks_that_all_differ_are_bounded_and_no_loop_is_lost),
        cmocka_unit_test(on_pathways_the_stacks_say_what_they_cover),
        cmocka_unit_test(the_first_exception_is_the_crash_and_what_follows_is_not),
        cmocka_unit_test(a_collective_that_fails_just_before_a_host_is_missed_is_not_the_crash),
        cmocka_unit_test(each_attempts_crash_is_an_incident_of_its_own),
        cmocka_unit_test(a_kill_is_put_down_to_memory_only_if_that_was_nearly_full),
        cmocka_unit_test(only_a_status_other_than_0_is_a_failure),
        cmocka_unit_test(a_job_that_has_hung_up_is_neither_healthy_nor_stalled),
        cmocka_unit_test(a_host_that_comes_back_did_not_crash),
        cmocka_unit_test(a_stall_tells_of_the_thread_that_died_before_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
