/* Slow steps, stragglers and compilations: which are incidents, and who is blamed. */
#include "tests/unit/health/health_checks.h"

TEST(a_job_is_unknown_until_it_steps_and_then_told_that_it_is_healthy)
{
    WARD(ward, 3, 100);
    ward_hold(&ward, STARTING, 60);
    assert_health(&ward, "unknown", "no step yet");
    ward_pass(&ward, 30);
    assert_health(&ward, "ok", "Steps take 100 ms, and the job is healthy");
    assert_incidents(&ward, 0);
}

TEST(a_loop_that_has_just_begun_has_its_true_step)
{
    for (int steps = 2; steps < 12; steps++) {
        WARD(ward, 1, 10);
        ward_tell(&ward, 0, "s 100 0 0 0 0 0 0");
        ward_tell(&ward, 0, "l %d 1 %d", PROGRAM_CALL, 8 * (steps - 1));
        ward_tell(&ward, 0, "l %d %d 0", PROGRAM_CALL, steps);
        ward.now_ms += 100;
        ward_poll(&ward);
        assert_near(job_judgement(ward.job)->step_ms, 8, 0.001);
    }
}

TEST(what_a_usual_step_does_is_not_blamed_for_a_slowdown)
{
    WARD(ward, 1, 10);
    ward.own_ms = 90;
    ward_pass(&ward, 60);
    assert_health(&ward, "ok", "of the time goes to load_batch (train.py:42)");
    ward.device_ms = 70;
    ward_pass(&ward, 40);
    assert_incident(&ward, "{'hosts': []}",
                    "from 100 ms to 160 ms, and the time goes to waiting for the devices");
}

TEST(a_host_that_turns_slow_is_blamed_and_those_that_wait_are_not)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 60);
    ward.own_ms = 400;
    ward.odd = 1;
    ward_pass(&ward, 100);
    assert_health(&ward, "slow", "the other hosts wait for w1");
    assert_incident(&ward, "{'kind': 'slow_step', 'hosts': ['w1'], 'ended_at': null}",
                    "from 100 ms to 500 ms, and the time goes to load_batch (train.py:42)");
    ward.own_ms = 0;
    ward_pass(&ward, 70);
    assert_health(&ward, "ok", "healthy");

    const json_t *incident = assert_incident(&ward, "{'hosts': ['w1'], 'source': '/app/train.py:42'}", "");

    assert_true(json_is_string(json_object_get(incident, "ended_at")));
    assert_near(json_get_number(incident, "lost_ms"), 200 * 400, 4000);
    assert_mentions(json_get_text(incident, "verdict"), "the time went to");
    assert_string_equal(ward.events.data, "opened ended ");
}

TEST(a_fifth_slower_is_slow_and_never_becomes_healthy_by_lasting)
{
    for (int is_blind = 0; is_blind <= 1; is_blind++) {
        WARD(ward, 1, 100);
        ward.is_blind = is_blind;
        ward_pass(&ward, 60);
        ward.own_ms = 20;
        ward_pass(&ward, 45);
        assert_health(&ward, "slow", "from 100 ms to 120 ms, and the time goes to load_batch (train.py:42)");
        ward.poll_ms = HOUR_MS;
        ward_pass(&ward, 3 * 3600);
        ward_poll(&ward);
        assert_health(&ward, "slow", "from 100 ms to 120 ms");
        assert_incidents(&ward, 1);
    }
}

TEST(a_pace_that_creeps_is_slowing)
{
    WARD(ward, 1, 100);
    ward.poll_ms = 10 * SECOND_MS;
    for (; ward.own_ms < 60; ward.own_ms++)
        ward_pass(&ward, 20);
    assert_health(&ward, "slow", "Steps keep slowing");

    json_auto_t *run = ward_account(&ward);

    assert_fields(json_array_get(json_object_get(run, "findings"), 0),
                  "{'code': 'slowing', 'source': '/app/train.py:42'}");
}

TEST(a_pace_that_swings_is_no_incident)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        uint64_t noise = seed;

        WARD(ward, 1, 60);
        ward.poll_ms = 3 * SECOND_MS;
        for (int i = 0; i < 250; i++) {
            *(seed % 2 ? &ward.own_ms : &ward.device_ms) = 60 + (int64_t)random_below(&noise, 120);
            ward_pass(&ward, 0.2 + 0.001 * (double)random_below(&noise, 1000));
        }
        assert_incidents(&ward, 0);
    }
}

TEST(a_crowded_machine_is_not_the_jobs_fault)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 60);
    ward.is_crowded = true;
    ward.device_ms = 170;
    ward_pass(&ward, 60);
    assert_incidents(&ward, 0);
}

TEST(the_pace_that_an_empty_queue_allows_is_no_baseline)
{
    for (int is_blind = 0; is_blind <= 1; is_blind++) {
        WARD(ward, 1, 2000);
        ward.is_blind = is_blind;
        ward.runs_ahead = true;
        ward.own_ms = 700;
        ward.poll_ms = 3 * SECOND_MS;
        ward_pass(&ward, 600);
        assert_health(&ward, "ok", "Steps take 2.00 s");
        assert_incidents(&ward, 0);
    }
}

TEST(a_trace_may_slow_the_job)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 60);
    ward.is_traced = true;
    ward.own_ms = 400;
    ward_pass(&ward, 60);
    assert_incidents(&ward, 0);
}

TEST(a_pause_of_every_host_is_counted_once)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    for (int i = 0; i < 4; i++) {
        ward_hold(&ward, SAVING, 3);
        ward_pass(&ward, 12);
    }

    const json_t *incident = assert_incident(&ward, "{'count': 4, 'source': '/app/train.py:60'}",
                                             "instead of 100 ms, and the time goes to save (train.py:60)");

    assert_near(json_get_number(incident, "lost_ms"), 12000, 500);
    assert_health(&ward, "slow", "4 times, about every 120 steps");
    ward_pass(&ward, 70);
    assert_health(&ward, "ok", "healthy");
}

TEST(frequent_pauses_are_the_pace_even_if_few_are_long_enough_to_notice)
{
    /* The longer run has been thinned. */
    for (int earlier = 0; earlier <= 40000; earlier += 40000) {
        WARD(ward, 1, 10);
        for (int i = -earlier; i < 200; i++) {
            ward.poll_ms = i < 100 && earlier ? HOUR_MS : 3 * SECOND_MS;
            ward_pass(&ward, 0.2);
            ward_hold(&ward, LOADING, i > 100 && i % 5 == 0 ? 0.36 : 0.2);
        }
        assert_incidents(&ward, 0);
    }
}

TEST(ten_pauses_are_ten_times_and_once_they_are_gone_nothing_blames_them)
{
    for (int is_saving = 0; is_saving <= 1; is_saving++) {
        WARD(ward, 1, 50);
        ward_pass(&ward, 30);
        for (int i = 0; i < 10; i++) {
            ward_hold(&ward, is_saving ? SAVING : LOADING, 2);
            ward_pass(&ward, 1);
        }
        ward_pass(&ward, 15);
        assert_health(&ward, "ok", "Steps take 50.0 ms, and the job is healthy");
        assert_near(json_get_number(assert_incidents(&ward, 1), "count"), 10, 0);
    }
}

TEST(a_cost_that_was_always_there_is_not_blamed_once_it_is_gone)
{
    WARD(ward, 1, 50);
    ward.own_ms = 50;
    ward_pass(&ward, 60);
    ward.own_ms = 0;
    ward_pass(&ward, 10);
    assert_health(&ward, "ok", "and the job is healthy");
}

TEST(a_pause_of_one_host_is_put_down_to_that_host)
{
    WARD(ward, 3, 100);
    ward.odd = 2;
    ward_pass(&ward, 30);
    ward_hold(&ward, LOADING, 3);
    ward_pass(&ward, 30);
    assert_incident(&ward, "{'hosts': ['w2'], 'count': 1}", "load_batch (train.py:42)");
}

TEST(each_cause_of_a_pause_is_told_apart)
{
    static const struct {
        enum spot spot;
        const char *sighting, *words;
    } cases[] = {
        {LOADING, "34 90 0 busy", "went to load_batch (train.py:42)"},
        {COLLECTING, NULL, "garbage collector, mostly in load_batch"},
        {WITHOUT_GIL, "34 90 2 hog", "the GIL, which thread hog held in read (train.py:18)"},
        {WITHOUT_GIL, "29 90 2 hog\no 29 90 2 hog\no 34 90 2 hog", "hog held in read (train.py:18)"},
        {LOCKED, "34 0 1 reader",
         "waiting in train (train.py:70), while thread reader was in read (train.py:18)"},
        {WAITING, NULL, "went to waiting for the devices in train (train.py:90)"},
        {EVALUATING},
        {COMPILING},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        WARD(ward, 1, 100);
        ward.sighting = cases[i].sighting;
        ward_pass(&ward, 30);
        ward_hold(&ward, cases[i].spot, 3);
        ward_pass(&ward, 10);
        if (cases[i].words)
            assert_incident(&ward, "{'count': 1}", cases[i].words);
        else
            assert_incidents(&ward, 0);
    }
}

TEST(a_host_that_was_always_slow_is_blamed)
{
    WARD(ward, 3, 10);
    ward.own_ms = 490;
    ward.odd = 2;
    ward_pass(&ward, 30);
    assert_health(&ward, "slow", "the other hosts wait for w2.");
    assert_health(&ward, "slow", "goes to load_batch (train.py:42)");
}

TEST(a_rules_incident_takes_on_the_cause_that_is_found_later)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.own_ms = 300;
    ward_pass(&ward, 1.1);
    job_link_trace(ward.job, "T", 400, ward.now_ms);
    assert_incident(&ward, "{'trace': 'T', 'source': null}", "Steps slowed from 10");
    ward_pass(&ward, 30);
    assert_incident(&ward, "{'trace': 'T', 'source': '/app/train.py:42'}", "load_batch");
}

TEST(only_a_run_of_slow_steps_is_one)
{
    WARD(ward, 1, 200);
    ward_pass(&ward, 30);
    ward_hold(&ward, SAVING, 5);
    for (int i = 0; i < 10; i++) {
        ward.device_ms = i % 2 ? 200 : 400;
        ward_pass(&ward, 0.4);
    }
    ward.device_ms = 280;
    ward_pass(&ward, 4);
    assert_near(judgement_slow_run(job_judgement(ward.job), 1.5, 3, 0), 0, 0);
    ward.device_ms = 340;
    ward_pass(&ward, 3);
    assert_near(judgement_slow_run(job_judgement(ward.job), 1.5, 3, 0), 340, 1);
    assert_near(judgement_slow_run(job_judgement(ward.job), 1.5, 3, ward.now_ms), 0, 0);
}

static void compile(struct ward *ward, bool is_eager, int nth, double then_seconds)
{
    ward_hold(ward, COMPILING, 0.9);
    for (size_t i = 0; i < ward->host_count; i++)
        ward_tell(ward, i, "compile %" PRId64 " 4 train_step %d 900 100  %d shape x:~f32[8]~->~f32[9]",
                  ward_age_ms(ward), is_eager, nth);
    ward_pass(ward, then_seconds);
}

TEST(compiling_again_counts_only_after_the_warm_up)
{
    WARD(ward, 3, 100);
    compile(&ward, false, 1, 0.1);
    compile(&ward, false, 2, 10);
    assert_incidents(&ward, 0);
    compile(&ward, false, 3, 2);
    assert_incident(
        &ward, "{'kind': 'recompile', 'count': 1, 'source': '/app/train.py:85'}",
        "train_step, called in train.py:85, compiled again, because of a change in x: f32[8] -> f32[9].");
}

TEST(an_operation_of_jaxs_counts_once_it_compiles_in_step_after_step)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 10);
    for (int i = 0; i < 5; i++)
        compile(&ward, true, 5, i == 4 ? 2 : 0);
    compile(&ward, true, 6, 2);
    assert_incidents(&ward, 0);
    compile(&ward, true, 7, 2);
    assert_incidents(&ward, 1);
}

/* As an agent without the recorder does, it tells only how many steps the job has marked. */
static void mark_steps(struct ward *ward, int each_second, int seconds)
{
    for (int i = 0; i < seconds; i++) {
        ward_tell(ward, 0, "s 1000\nl 1 %" PRId64 " 0", ward->steps += each_second);
        ward->sampled_ms = ward->now_ms += SECOND_MS;
        ward_poll(ward);
    }
}

TEST(a_job_without_the_recorder_is_judged_by_its_marks)
{
    WARD(ward, 1, 0);
    ward_tell(&ward, 0, "off recorder It~is~off.");
    mark_steps(&ward, 0, 100);
    assert_health(&ward, "unknown", "no step. It is off.");
    mark_steps(&ward, 10, 30);
    assert_health(&ward, "ok", "Steps take 100 ms");
    mark_steps(&ward, 2, 20);
    assert_health(&ward, "slow", "from 100 ms to 500 ms. Without the recorder");
    mark_steps(&ward, 0, 62);
    assert_health(&ward, "stalled", "there are no stacks");
    assert_incidents(&ward, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_unknown_until_it_steps_and_then_told_that_it_is_healthy),
        cmocka_unit_test(a_loop_that_has_just_begun_has_its_true_step),
        cmocka_unit_test(what_a_usual_step_does_is_not_blamed_for_a_slowdown),
        cmocka_unit_test(a_host_that_turns_slow_is_blamed_and_those_that_wait_are_not),
        cmocka_unit_test(a_fifth_slower_is_slow_and_never_becomes_healthy_by_lasting),
        cmocka_unit_test(a_pace_that_creeps_is_slowing),
        cmocka_unit_test(a_pace_that_swings_is_no_incident),
        cmocka_unit_test(a_crowded_machine_is_not_the_jobs_fault),
        cmocka_unit_test(the_pace_that_an_empty_queue_allows_is_no_baseline),
        cmocka_unit_test(a_trace_may_slow_the_job),
        cmocka_unit_test(a_pause_of_every_host_is_counted_once),
        cmocka_unit_test(frequent_pauses_are_the_pace_even_if_few_are_long_enough_to_notice),
        cmocka_unit_test(ten_pauses_are_ten_times_and_once_they_are_gone_nothing_blames_them),
        cmocka_unit_test(a_cost_that_was_always_there_is_not_blamed_once_it_is_gone),
        cmocka_unit_test(a_pause_of_one_host_is_put_down_to_that_host),
        cmocka_unit_test(each_cause_of_a_pause_is_told_apart),
        cmocka_unit_test(a_host_that_was_always_slow_is_blamed),
        cmocka_unit_test(a_rules_incident_takes_on_the_cause_that_is_found_later),
        cmocka_unit_test(only_a_run_of_slow_steps_is_one),
        cmocka_unit_test(compiling_again_counts_only_after_the_warm_up),
        cmocka_unit_test(an_operation_of_jaxs_counts_once_it_compiles_in_step_after_step),
        cmocka_unit_test(a_job_without_the_recorder_is_judged_by_its_marks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
