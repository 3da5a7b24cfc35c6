/* Slow steps, stragglers and compilations: which are incidents, and who is blamed. */
#include "health/incident.h"
#include "tests/unit/health/ward.h"

#define LONG_STEP(place, more)                                                                            \
    "'type': 'long_step', 'count': 1, 'ms': 3000, 'lost_ms': 2900, 'usual_ms': 100, 'longest_ms': 3000, " \
    "'ago_ms': 900, 'places': [{" place ", 'ms': 2950}]" more

static void pause_with(struct ward *ward, const char *first, const char *second, const char *third)
{
    ward_pause(ward, 3);
    ward->hosts[0].event = first;
    ward->hosts[1].event = second;
    ward->hosts[2].event = third;
    ward_pass(ward, 1);
}

TEST(a_job_is_unknown_until_it_steps_and_then_told_that_it_is_healthy)
{
    WARD(ward, 3, 100);
    ward_pause(&ward, 600);
    assert_health(&ward, "unknown", "no step yet");
    ward_pass(&ward, 60);
    assert_health(&ward, "ok", "Steps take 100 ms, and the job is healthy.");
    assert_incidents(&ward, 0);
}

TEST(what_a_normal_step_does_is_not_blamed)
{
    WARD(ward, 1, 100);
    ward.hosts[0].own_ms = 90;
    ward_pass(&ward, 60);
    assert_health(&ward, "ok", "90% of the time goes to load_batch (train.py:42). The loop hardly waits");
    ward.step_ms = 160;
    ward_pass(&ward, 80);
    assert_incident(&ward, "{'hosts': [], 'source': '/app/train.py:90'}",
                    "from 100 ms to 160 ms, and the time goes to waiting for the devices");
}

TEST(a_host_that_turns_slow_is_blamed_and_those_that_wait_are_not)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 60);
    ward.step_ms = 500;
    ward.hosts[1].own_ms = 400;
    ward_pass(&ward, 100);
    assert_health(&ward, "slow",
                  "from 100 ms to 500 ms, and on w1 the time goes to load_batch (train.py:42).");
    assert_incident(&ward, "{'kind': 'slow_step', 'hosts': ['w1'], 'ended_at': null}", "");
    ward.step_ms = 100;
    ward.hosts[1].own_ms = 0;
    ward_pass(&ward, 30);
    assert_health(&ward, "ok", "It had a slow_step incident in train.py:42");

    const json_t *incident = assert_incidents(&ward, 1);

    assert_true(json_is_string(json_object_get(incident, "ended_at")));
    assert_near(json_get_number(incident, "lost_ms"), 200 * 400, 2000);
    assert_near(json_get_number(incident, "count"), 200, 20);
}

TEST(the_quick_steps_just_before_a_slowdown_are_not_counted)
{
    WARD(ward, 1, 5);
    ward_pass(&ward, 60);
    ward.step_ms = 1000.0 / 124; /* a second with 120 steps of 5 ms and 4 of 100 */
    ward_pass(&ward, 1);
    ward.step_ms = ward.hosts[0].own_ms = 100;
    ward_pass(&ward, 10);
    ward.step_ms = 5;
    ward.hosts[0].own_ms = 0;
    ward_pass(&ward, 10);

    const json_t *incident = assert_incidents(&ward, 1);

    assert_near(json_get_number(incident, "count"), 104, 2);
    assert_near(json_get_number(incident, "lost_ms"), 104 * 95, 200);
}

TEST(a_slowdown_that_lasts_half_an_hour_becomes_the_usual_pace)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 60);
    ward.step_ms = 400;
    ward_pass(&ward, 29 * 60);
    assert_health(&ward, "slow", "400 ms");
    ward_pass(&ward, 15 * 60);
    assert_health(&ward, "ok", "Steps take 400 ms, and the job is healthy.");
    assert_incidents(&ward, 1);
}

TEST(a_pace_that_swings_is_no_incident)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        uint64_t noise = seed;

        WARD(ward, 2, 100);
        for (int i = 0; i < 300; i++) {
            ward.step_ms = 60 + (double)random_below(&noise, 120);
            ward.hosts[0].own_ms = ward.hosts[1].own_ms = seed % 2 ? 0.9 * ward.step_ms : 0;
            ward_pass(&ward, i < 30 ? 1 : 1 + (int)random_below(&noise, 3));
        }
        assert_incidents(&ward, 0);
    }
}

TEST(the_first_steps_only_seem_fast_while_the_loop_runs_ahead)
{
    WARD(ward, 1, 200);
    ward_pass(&ward, 8);
    ward.step_ms = 2000;
    ward_pass(&ward, 600);
    assert_incidents(&ward, 0);
}

TEST(a_trace_may_slow_the_job)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 60);
    ward.hosts[0].fields = "'traced': true";
    ward.step_ms = 500;
    ward_pass(&ward, 120);
    assert_incidents(&ward, 0);
}

static struct words describe_repeats_at(const int64_t *steps, size_t count)
{
    struct incident incident = {0};

    for (size_t i = 0; i < count; i++)
        incident_repeat(&incident, &(struct repeat){.count = 1, .step = steps[i], .ended_ms = steps[i]});
    return incident_describe_repeats(&incident);
}

TEST(a_repeat_that_went_unseen_leaves_the_rhythm_as_it_is)
{
    static const int64_t steady[] = {80, 240, 320, 400, 480}, in_bursts[] = {0, 2, 4, 100, 102, 104};

    assert_mentions(describe_repeats_at(steady, COUNT(steady)).text, "every 80 steps");
    assert_mentions(describe_repeats_at(in_bursts, COUNT(in_bursts)).text, "every 21 steps");
}

TEST(a_pause_of_every_host_is_counted_once)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    for (int i = 0; i < 4; i++) {
        pause_with(&ward, LONG_STEP(SAVING, ""), LONG_STEP(SAVING, ""), LONG_STEP(SAVING, ""));
        ward_pass(&ward, 11);
    }
    assert_incident(
        &ward, "{'count': 4, 'lost_ms': 11600, 'source': '/app/train.py:60'}",
        "A step took 3.0 s instead of 100 ms, and on every host the time goes to save (train.py:60).");
    assert_health(&ward, "slow", "4 times and has cost 12 s (19% of the time)");
    ward_pass(&ward, 60);
    assert_health(&ward, "ok", "healthy");
}

TEST(a_long_wait_is_an_incident_only_if_no_host_owns_up_to_it)
{
    WARD(ward, 3, 100);
    ward_pass(&ward, 30);
    pause_with(&ward, LONG_STEP(WAITING, ""), LONG_STEP(WAITING, ""), NULL);
    ward_pass(&ward, 2);
    ward.hosts[2].event = LONG_STEP(SAVING, "");
    ward_pass(&ward, 30);
    assert_incident(&ward, "{'hosts': ['w2']}", "on w2");
    pause_with(&ward, LONG_STEP(WAITING, ""), LONG_STEP(WAITING, ""), LONG_STEP(WAITING, ""));
    ward_pass(&ward, 30);
    assert_mentions(json_get_text(assert_incidents(&ward, 2), "verdict"),
                    "for the devices in train (train.py:90)");
}

#define THREAD(name, line, figures) \
    "{'thread': '" name "', 'function': 'f', 'source': 't.py:" line "', " figures "}"

TEST(each_cause_of_a_pause_is_told_apart)
{
    static const char *const cases[][2] = {
        {LONG_STEP(LOADING, ", 'gc_ms': 2800"), "garbage collector, set off in load_batch"},
        {LONG_STEP(LOADING, ", 'late_ms': 2900, 'blind_ms': 2900"), "a standstill of the whole process"},
        {LONG_STEP(LOADING, ", 'late_ms': 2900, 'blind_ms': 2900, 'cpu_ms': 2800"), "goes to load_batch"},
        {LONG_STEP(LOADING, ", 'late_ms': 2900"), "goes to load_batch"},
        {LONG_STEP(LOADING,
                   ", 'late_ms': 2900, 'threads': [" THREAD("hog", "1", "'ms': 3000, 'cpu_ms': 2700") "]"),
         "the GIL, which thread hog holds in f (t.py:1)"},
        {LONG_STEP(LOADING,
                   ", 'late_ms': 2900, 'threads': [" THREAD(
                       "busy", "1", "'ms': 3000, 'cpu_ms': 2700, 'usual_ms': 100, 'usual_cpu_ms': 90") "]"),
         "goes to load_batch"},
        {LONG_STEP(LOCKED, ", 'threads': [" THREAD("idle", "1", "'ms': 3000, 'usual_ms': 100") ", " THREAD(
                               "reader", "2", "'ms': 2900") "]"),
         "a wait in train (train.py:70), while thread reader is in f (t.py:2)."},
        {LONG_STEP(LOCKED,
                   ", 'threads': [" THREAD("a", "1", "'ms': 3000") ", " THREAD("b", "2", "'ms': 2900") "]"),
         "thread a is in f (t.py:1) and thread b in f (t.py:2)"},
        {LONG_STEP(SAVING, ", 'programs': true"), NULL},
        {LONG_STEP("'function': 'train', 'kind': 'compile'", ""), NULL},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        WARD(ward, 1, 100);
        ward_pass(&ward, 30);
        pause_with(&ward, cases[i][0], NULL, NULL);
        ward_pass(&ward, 30);
        if (cases[i][1])
            assert_incident(&ward, "{'count': 1}", cases[i][1]);
        else
            assert_incidents(&ward, 0);
    }
}

TEST(a_host_that_was_always_slow_is_blamed_only_if_it_hardly_waits)
{
    WARD(ward, 3, 500);
    ward.hosts[2].own_ms = 300;
    ward_pass(&ward, 30);
    assert_health(&ward, "ok", "On w2, unlike the other hosts, 60% of the time goes to load_batch");
    ward.hosts[2].own_ms = 490;
    ward_pass(&ward, 30);
    assert_health(&ward, "slow", "the other hosts wait for w2. There 98% of the time goes to load_batch");
}

TEST(a_rules_incident_takes_on_the_cause_that_is_found_later)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);
    ward.step_ms = ward.hosts[0].own_ms = 400;
    job_link_trace(ward.job, "T", 400, 100);
    assert_incident(&ward, "{'trace': 'T', 'source': null}", "A step took 400 ms instead of 100 ms");
    ward_pass(&ward, 30);
    assert_incident(&ward, "{'trace': 'T', 'source': '/app/train.py:42'}", "Steps slowed");
}

static void compile(struct ward *ward, int step, const char *fields)
{
    AUTO_FREE char *event =
        text_format("'type': 'compile', 'function': 'f', 'source': '/app/t.py:9', 'ms': 900, 'step': %d, %s",
                    step, fields);

    for (size_t i = 0; i < ward->host_count; i++)
        ward->hosts[i].event = event;
    ward_pass(ward, 1);
}

TEST(compiling_again_counts_only_after_the_warm_up)
{
    WARD(ward, 3, 100);
    compile(&ward, 1, "'nth': 1");
    compile(&ward, 2, "'nth': 2");
    compile(&ward, 100, "'nth': 1");
    assert_incidents(&ward, 0);
    compile(&ward, 200, "'nth': 3, 'changed': 'x: f32[8] -> f32[9]'");
    assert_incident(
        &ward, "{'kind': 'recompile', 'count': 1, 'source': '/app/t.py:9'}",
        "f, called in t.py:9, compiled again on every host, because of a change in x: f32[8] -> f32[9].");
}

TEST(an_operation_of_jaxs_counts_once_it_compiles_in_step_after_step)
{
    WARD(ward, 1, 100);
    for (int i = 0; i < 5; i++)
        compile(&ward, 100, "'nth': 5, 'eager': true");
    compile(&ward, 101, "'nth': 6, 'eager': true");
    assert_incidents(&ward, 0);
    compile(&ward, 102, "'nth': 7, 'eager': true");
    assert_incidents(&ward, 1);
}

static void report_times(struct ward *ward, const char *times, int seconds)
{
    json_auto_t *steps_ms = json_of(times);

    for (int i = 0; i < seconds; i++) {
        ward_tick(ward);
        host_on_poll(ward->hosts[0].health, RECORDER_OFF, 0);
        host_on_step_times(ward->hosts[0].health, steps_ms, json_number_value(json_array_get(steps_ms, 0)));
    }
}

TEST(a_job_without_the_recorder_is_judged_by_its_step_times)
{
    WARD(ward, 1, 0);
    report_times(&ward, "[]", 100);
    assert_health(&ward, "unknown", "StepTraceAnnotation");
    report_times(&ward, "[100, 100, 100, 100, 100, 100, 100, 100, 100, 100]", 30);
    assert_health(&ward, "ok", "Steps take 100 ms");
    report_times(&ward, "[500, 500]", 20);
    assert_health(&ward, "slow", "from 100 ms to 500 ms. Without the recorder");
    report_times(&ward, "[]", 62);
    assert_health(&ward, "stalled", "there are no stacks");
    assert_incidents(&ward, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_unknown_until_it_steps_and_then_told_that_it_is_healthy),
        cmocka_unit_test(what_a_normal_step_does_is_not_blamed),
        cmocka_unit_test(a_host_that_turns_slow_is_blamed_and_those_that_wait_are_not),
        cmocka_unit_test(the_quick_steps_just_before_a_slowdown_are_not_counted),
        cmocka_unit_test(a_slowdown_that_lasts_half_an_hour_becomes_the_usual_pace),
        cmocka_unit_test(a_pace_that_swings_is_no_incident),
        cmocka_unit_test(the_first_steps_only_seem_fast_while_the_loop_runs_ahead),
        cmocka_unit_test(a_trace_may_slow_the_job),
        cmocka_unit_test(a_repeat_that_went_unseen_leaves_the_rhythm_as_it_is),
        cmocka_unit_test(a_pause_of_every_host_is_counted_once),
        cmocka_unit_test(a_long_wait_is_an_incident_only_if_no_host_owns_up_to_it),
        cmocka_unit_test(each_cause_of_a_pause_is_told_apart),
        cmocka_unit_test(a_host_that_was_always_slow_is_blamed_only_if_it_hardly_waits),
        cmocka_unit_test(a_rules_incident_takes_on_the_cause_that_is_found_later),
        cmocka_unit_test(compiling_again_counts_only_after_the_warm_up),
        cmocka_unit_test(an_operation_of_jaxs_counts_once_it_compiles_in_step_after_step),
        cmocka_unit_test(a_job_without_the_recorder_is_judged_by_its_step_times),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
