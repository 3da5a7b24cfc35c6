/* The account of made-up runs, whose truth is known. */
#include "health/recording/file.h"
#include "health/runs/timeline.h"
#include "tests/unit/health/health_checks.h"

static double share_of(const json_t *run, const char *heading)
{
    return percent_of(json_get_number(json_object_get(run, "time"), heading),
                      json_get_number(run, "wall_ms"));
}

static const json_t *assert_finding(const json_t *run, size_t rank, const char *fields, double percent)
{
    const json_t *finding = json_array_get(json_object_get(run, "findings"), rank);

    assert_fields(finding, fields);
    assert_near(json_get_number(finding, "percent"), percent, 3);
    return finding;
}

TEST(each_cost_is_one_finding_and_the_costliest_comes_first)
{
    for (int is_blind = 0; is_blind <= 1; is_blind++) {
        WARD(ward, 1, 40);
        ward.is_blind = is_blind;
        ward.own_ms = 60;
        ward.poll_ms = MINUTE_MS;
        ward_hold(&ward, STARTING, 15);
        for (int i = 0; i < 5; i++) {
            ward_pass(&ward, 10);
            ward_hold(&ward, EVALUATING, 5);
            ward_hold(&ward, SAVING, 2);
        }
        ward_pass(&ward, 0.2);
        ward_poll(&ward);

        json_auto_t *run = ward_account(&ward);

        assert_finding(run, 0, "{'code': 'host_bound', 'source': '/app/train.py:42'}", 30);
        assert_finding(run, 1, "{'code': 'evaluation', 'source': '/app/train.py:50'}", 25);
        assert_finding(run, 2, "{'code': 'slow_startup', 'source': '/app/train.py:12'}", 15);
        assert_mentions(
            json_get_text(assert_finding(run, 3, "{'source': '/app/train.py:60'}", 10), "message"),
            "5 times");
        assert_int_equal(json_array_size(json_object_get(run, "findings")), 4);
        assert_near(share_of(run, "compute_ms"), 20, 3);
        assert_int_equal(json_is_null(json_object_get(run, "devices_busy_percent")), is_blind);
    }
}

TEST(a_call_of_every_step_is_not_occasional_for_a_long_first_time)
{
    WARD(ward, 1, 2);
    ward.own_ms = 6;
    ward_pass(&ward, 0.008);
    ward_hold(&ward, LOADING, 2);
    ward_pass(&ward, 30);

    json_auto_t *run = ward_account(&ward);

    assert_finding(run, 0, "{'code': 'host_bound', 'source': '/app/train.py:42'}", 74);
}

/* Each tenth step is followed by work that lasts about as long as a step. */
static void log_now_and_then(struct ward *ward, int times)
{
    for (int i = 0; i < times; i++) {
        ward_pass_steps(ward, 10);
        ward_pass(ward, 0.029);
        ward_hold(ward, LOADING, 0.025);
    }
    ward_poll(ward);
}

TEST(a_short_call_is_occasional_if_it_keeps_a_beat)
{
    WARD(ward, 1, 30);
    ward.poll_ms = MINUTE_MS;
    log_now_and_then(&ward, 200);

    json_auto_t *run = ward_account(&ward);

    assert_finding(run, 0, "{'code': 'step_spike', 'source': '/app/train.py:42'}", 7.7);
}

TEST(work_that_the_devices_hide_costs_nothing_and_only_what_is_seen_is_healthy)
{
    for (int is_blind = 0; is_blind <= 1; is_blind++) {
        WARD(ward, 1, 100);
        ward.is_blind = is_blind;
        ward.runs_ahead = true;
        ward.own_ms = 60;
        ward_pass(&ward, 60);

        json_auto_t *run = ward_account(&ward);

        assert_json(json_object_get(run, "findings"), "[]");
        assert_mentions(json_get_text(run, "verdict"), is_blind ? "is not known" : "is healthy");
        assert_health(&ward, "ok", is_blind ? "takes a trace to see" : "is healthy");
    }
}

TEST(unseen_devices_first_finish_a_full_queue_and_then_evaluate)
{
    WARD(ward, 1, 100);
    ward.is_blind = ward.runs_ahead = true;
    for (int i = 0; i < 5; i++) {
        ward_pass(&ward, 20);
        ward_hold(&ward, EVALUATING, 3.2);
    }
    ward_pass(&ward, 20);

    json_auto_t *brief = ward_account(&ward);

    ward_hold(&ward, EVALUATING, 3.2 + 60);
    ward_pass(&ward, 1);

    json_auto_t *lasting = ward_account(&ward);

    assert_json(json_object_get(brief, "findings"), "[]");
    assert_finding(lasting, 0, "{'code': 'evaluation'}", 30);
}

TEST(slow_launches_are_no_full_queue_if_every_step_waits_for_its_result)
{
    WARD(ward, 1, 10);
    ward.is_blind = true;
    ward.place = LAUNCHING;
    ward.own_ms = 20;
    ward.poll_ms = MINUTE_MS;
    while (ward.steps < 3000) {
        ward_pass_steps(&ward, 1);
        ward_hold(&ward, LOADING, 0.08);
    }
    ward_poll(&ward);

    json_auto_t *run = ward_account(&ward);

    assert_near(share_of(run, "host_ms"), 70, 3);
    assert_finding(run, 0, "{'code': 'host_bound', 'source': '/app/train.py:42'}", 70);
}

TEST(a_trace_costs_what_it_adds_to_the_steps)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 30);

    json_auto_t *untraced = ward_account(&ward);

    ward.is_traced = true;
    ward.device_ms = 200;
    ward_pass(&ward, 10);
    ward.is_traced = false;
    ward.device_ms = 100;
    ward_pass(&ward, 30);

    json_auto_t *run = ward_account(&ward);

    assert_json(json_object_get(untraced, "tracing"), "null");
    assert_near(json_get_number(json_object_get(run, "tracing"), "ms"), 10000, 300);
    assert_near(json_get_number(json_object_get(run, "tracing"), "lost_ms"), 5000, 300);
}

TEST(a_stall_outlasts_thinning_and_none_comes_of_it)
{
    WARD(ward, 1, 100);
    ward.poll_ms = MINUTE_MS;
    ward_pass(&ward, 600);
    ward_hold(&ward, LOCKED, 200);
    ward_pass(&ward, 600);
    ward_poll(&ward);

    AUTO_RECORDING struct recording *recording = recording_new();
    AUTO_FREE char *lines = text_copy(ward.recording.data);

    recording_add(recording, lines);
    recording_coarsen(recording);

    json_auto_t *run = judge_attempt(recording, ward.now_ms);

    assert_true(recording->hosts[0]->resolution_ms > 0);
    assert_near(json_get_number(json_object_get(run, "time"), "stall_ms"), 200000, 2000);
}

TEST(a_trace_that_contradicts_the_samples_wins_from_then_on)
{
    json_auto_t *digest =
        json_of("{'samples': {'count': 200, 'sampled_busy_percent': 99, 'busy_percent': 40},"
                " 'summary': {'breakdown': {'idle_ms': 60, 'total_ms': 100}}}");

    WARD(ward, 1, 100);
    ward_pass(&ward, 20);
    assert_health(&ward, "ok", "is healthy");
    job_on_trace(ward.job, digest, ward.now_ms);
    ward_pass(&ward, 100);
    assert_health(&ward, "ok", "in a trace the devices were busy for 40%");

    json_auto_t *run = ward_account(&ward);

    assert_figure(run, "devices_busy_percent", 40);
    assert_non_null(strstr(json_get_text(run, "verdict"), "in a trace the devices were busy for 40%"));
    assert_null(strstr(json_get_text(run, "verdict"), "healthy"));
}

TEST(a_share_that_the_gil_may_hide_is_a_traces_or_none)
{
    json_auto_t *digest = json_of("{'summary': {'breakdown': {'idle_ms': 70, 'total_ms': 100}}}");

    WARD(ward, 1, 2);
    ward.own_ms = 10;
    ward.place = WITHOUT_GIL;
    ward_pass(&ward, 30);

    json_auto_t *untraced = ward_account(&ward);

    job_on_trace(ward.job, digest, ward.now_ms);
    ward_pass(&ward, 10);

    json_auto_t *traced = ward_account(&ward);

    ward_lose(&ward, 0, SEEN_HUNG_UP);
    ward.now_ms += 30 * SECOND_MS;
    ward_restart(&ward);
    ward.place = LOADING;
    ward_pass(&ward, 30);

    json_auto_t *joined = ward_account(&ward);

    assert_fields(untraced, "{'devices_busy_percent': null}");
    assert_mentions(json_get_text(untraced, "verdict"), "while another thread has the GIL");
    assert_figure(traced, "devices_busy_percent", 30);
    assert_mentions(json_get_text(traced, "verdict"), "in a trace the devices were busy for 30%");
    assert_fields(joined, "{'devices_busy_percent': null}");
    assert_mentions(json_get_text(joined, "verdict"), "in 2 attempts, and whether the devices had work");
}

TEST(time_that_the_agent_could_not_keep_is_unknown)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 50);
    ward_poll(&ward);
    ward.poll_ms = HOUR_MS;
    ward_pass(&ward, 100);
    ward.hosts[0].lines.size = 0;
    ward.hosts[0].told_ms = ward.sampled_ms;
    ward_pass(&ward, 50);
    ward_poll(&ward);

    json_auto_t *run = ward_account(&ward);

    assert_near(share_of(run, "unknown_ms"), 50, 1);
    assert_near(json_get_number(json_object_get(run, "step"), "ms"), 100, 1);
    assert_null(strstr(json_get_text(run, "verdict"), "healthy"));
    assert_incidents(&ward, 0);
}

static void live_at_random(struct ward *ward, uint64_t *seed)
{
    static const enum spot holds[] = {LOADING, COLLECTING, COMPILING, SAVING, LOCKED, EVALUATING, POLLING};

    ward->runs_ahead = random_below(seed, 2);
    ward->poll_ms = 20 * SECOND_MS;
    ward_hold(ward, STARTING, (double)random_below(seed, 30));
    for (int i = 0; i < 30; i++) {
        ward->own_ms = (int64_t)random_below(seed, 200);
        ward->device_ms = 1 + (int64_t)random_below(seed, 100);
        ward_pass(ward, 1 + (double)random_below(seed, 20));
        ward_hold(ward, holds[random_below(seed, COUNT(holds))], (double)random_below(seed, i == 9 ? 99 : 4));
    }
    ward_pass(ward, 1);
    ward_poll(ward);
}

TEST(the_headings_add_up_and_no_second_is_in_two_findings)
{
    for (uint64_t i = 1, seed = 1; i <= 20; i++) {
        WARD(ward, 1 + i % 3, 100);
        ward.is_blind = i % 4 == 0;
        live_at_random(&ward, &seed);

        json_auto_t *run = ward_account(&ward);
        const double wall_ms = json_get_number(run, "wall_ms");
        double all_ms = 0, lost_ms = 0, least = 100;
        const char *key;
        json_t *each;
        size_t index;

        json_object_foreach(json_object_get(run, "time"), key, each) {
            all_ms += json_number_value(each);
        }
        json_array_foreach(json_object_get(run, "findings"), index, each) {
            assert_true(json_get_number(each, "percent") <= least && json_get_number(each, "percent") >= 3);
            least = json_get_number(each, "percent");
            if (!strstr(json_get_text(each, "message"), "the devices having slowed"))
                lost_ms += json_get_number(each, "lost_ms");
        }
        assert_near(all_ms, wall_ms, 0);
        assert_true(lost_ms <= wall_ms - json_get_number(json_object_get(run, "time"), "compute_ms"));
        assert_near(json_get_number(json_object_get(run, "step"), "count"), ward.told_steps, 0);
        if (!ward.is_blind)
            assert_near(share_of(run, "compute_ms") + share_of(run, "evaluation_ms"),
                        percent_of((double)ward.busy_ms, wall_ms), 3);
    }
}

static json_t *judge_lines(const char *lines, bool coarsens, struct buffer *printed)
{
    AUTO_RECORDING struct recording *recording = recording_new();
    AUTO_FREE char *copy = text_copy(lines);

    recording_add(recording, copy);
    if (coarsens)
        recording_coarsen(recording);
    if (printed)
        recording_print(recording, printed);
    return judge_attempt(recording, 0);
}

TEST(a_recording_that_is_printed_and_then_goes_on_gives_the_same_account)
{
    for (uint64_t i = 1, seed = 1; i <= 6; i++) {
        AUTO_BUFFER struct buffer printed = {0};

        WARD(ward, 1 + i % 3, 100);
        live_at_random(&ward, &seed);
        json_decref(judge_lines(ward.recording.data, false, &printed));

        const size_t size = ward.recording.size;

        ward_pass(&ward, 41);
        buffer_print(&printed, "%s", ward.recording.data + size);

        json_auto_t *whole = judge_lines(ward.recording.data, false, NULL),
                    *again = judge_lines(printed.data, false, NULL);

        if (!json_equal(whole, again))
            fail_msg("%s is not %s", json_print(again), json_print(whole));
    }
}

TEST(a_printed_sample_keeps_what_it_knew_of_the_devices)
{
    WARD(ward, 1, 100);
    ward_pass(&ward, 5);
    ward_poll(&ward);
    for (int devices = DEVICES_UNKNOWN; devices <= DEVICES_UNHINDERED; devices++) {
        AUTO_FREE char *sample = text_format("\ns\t77\t0\t%d\t", devices);
        AUTO_FREE char *lines = text_format("%s%s0\t0\t0\t0\n", ward.recording.data, sample + 1);
        AUTO_BUFFER struct buffer printed = {0};

        json_decref(judge_lines(lines, false, &printed));
        assert_non_null(strstr(printed.data, sample));
    }
}

static void make_steps(struct ward *ward, int64_t first, int64_t last)
{
    ward_hold(ward, STARTING, 10);
    if (first > 0)
        ward_tell(ward, 0, "checkpoint %" PRId64 " restored %" PRId64, ward_age_ms(ward) - 1, first);
    for (int64_t step = first + 100; step <= last; step += 100) {
        ward_pass(ward, 10);
        if (step % 1000 == 0)
            ward_tell(ward, 0, "checkpoint %" PRId64 " save %" PRId64, ward_age_ms(ward) - 1, step);
    }
    ward_poll(ward);
}

TEST(attempts_are_joined_by_the_step_that_each_goes_back_to)
{
    static const int64_t attempts[][2] = {{0, 1900}, {1000, 1400}, {1000, 3300}, {2000, 3500}};

    WARD(ward, 1, 100);
    ward.poll_ms = 20 * SECOND_MS;
    for (size_t i = 0; i < COUNT(attempts); i++) {
        make_steps(&ward, attempts[i][0], attempts[i][1]);
        if (i + 1 == COUNT(attempts))
            break;
        ward_lose(&ward, 0, SEEN_HUNG_UP);
        ward.now_ms += 30 * SECOND_MS;
        ward_restart(&ward);
    }

    json_auto_t *run = ward_account(&ward);
    const json_t *time = json_object_get(run, "time");

    assert_near(json_get_number(time, "redone_ms"), (900 + 400 + 1300) * 100, 1000);
    assert_near(json_get_number(time, "compute_ms"), 3500 * 100, 1000);
    assert_near(json_get_number(time, "restart_ms"), 3 * 30000, 500);
    assert_near(json_get_number(time, "startup_ms"), 4 * 10000, 500);
    assert_fields(json_array_get(json_object_get(run, "attempts"), 2),
                  "{'state': 'lost', 'restored_step': 1000, 'steps': 2300}");
    assert_mentions(json_get_text(assert_finding(run, 0, "{'code': 'redone'}", 35), "message"),
                    "Saving every 100 steps instead of 1000 would have saved");
    assert_finding(run, 1, "{'code': 'restart'}", 12);
    assert_finding(run, 2, "{'code': 'slow_startup', 'source': '/app/train.py:12'}", 5);
    assert_mentions(json_get_text(run, "verdict"), "in 4 attempts");
}

TEST(the_timeline_too_has_a_killed_jobs_untold_moments_as_redone)
{
    WARD(ward, 1, 100);
    AUTO_RECORDING struct recording *killed = recording_new();
    double redone_ms = 0;

    make_steps(&ward, 0, 1100);
    ward.now_ms += 2 * SECOND_MS;
    ward_lose(&ward, 0, SEEN_HUNG_UP);

    AUTO_FREE char *lines = text_copy(ward.recording.data);

    recording_add(killed, lines);
    ward.now_ms += 30 * SECOND_MS;
    ward_restart(&ward);
    make_steps(&ward, 1000, 1100);

    json_auto_t *run = ward_account(&ward);
    AUTO_TIMELINE struct timeline *timeline = timeline_new(run);

    timeline_add(timeline, killed);

    json_auto_t *document = timeline_to_json(timeline);

    FOREACH_ITEM(slice, json_object_get(document, "slices")) {
        redone_ms += json_get_number(json_object_get(slice, "time"), "redone_ms");
    }
    assert_near(json_get_number(json_object_get(run, "time"), "redone_ms"), 12000, 300);
    assert_near(redone_ms, 12000, 300);
}

TEST(a_long_run_keeps_its_shares_in_bounded_memory)
{
    WARD(ward, 1, 70);
    ward.own_ms = 30;
    ward.poll_ms = HOUR_MS;
    ward_pass(&ward, 12 * 3600);
    ward_poll(&ward);

    json_auto_t *run = ward_account(&ward);

    assert_near(share_of(run, "compute_ms"), 70, 1.5);
    assert_finding(run, 0, "{'code': 'host_sync', 'source': '/app/train.py:90'}", 30);
    assert_near(json_get_number(json_object_get(run, "step"), "ms"), 100, 0.1);
    assert_near(json_get_number(json_object_get(run, "step"), "count"), ward.told_steps, 0);

    AUTO_BUFFER struct buffer printed = {0};

    json_decref(judge_lines(ward.recording.data, true, &printed));

    json_auto_t *coarse = judge_lines(printed.data, false, NULL);

    assert_near(share_of(coarse, "compute_ms"), 70, 3);
    assert_finding(coarse, 0, "{'code': 'host_sync', 'source': '/app/train.py:90'}", 30);
    assert_in_range(printed.size, 0, 400000);
}

TEST(a_long_call_of_every_step_stays_so_in_a_long_run)
{
    for (int64_t own_ms = 600; own_ms <= 6000; own_ms *= 10) {
        WARD(ward, 1, own_ms / 20);
        ward.own_ms = own_ms;
        ward.poll_ms = HOUR_MS;
        ward_pass(&ward, 4 * 3600);
        ward_poll(&ward);

        json_auto_t *run = ward_account(&ward);

        assert_finding(run, 0, "{'code': 'host_bound', 'source': '/app/train.py:42'}", 95);
    }
}

TEST(a_long_run_still_knows_what_only_some_steps_do)
{
    AUTO_BUFFER struct buffer printed = {0};

    WARD(ward, 1, 100);
    ward.poll_ms = HOUR_MS;
    for (int i = 0; i < 300; i++) {
        ward_pass(&ward, 27);
        ward_hold(&ward, LOADING, 3);
    }
    ward_pass(&ward, 100); /* So the coarse one has only thinned samples of it. */
    ward_poll(&ward);

    json_auto_t *run = ward_account(&ward);

    json_decref(judge_lines(ward.recording.data, true, &printed));

    json_auto_t *coarse = judge_lines(printed.data, false, NULL);

    assert_finding(run, 0, "{'code': 'step_spike', 'source': '/app/train.py:42'}", 10);
    assert_finding(coarse, 0, "{'code': 'step_spike', 'source': '/app/train.py:42'}", 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cost_is_one_finding_and_the_costliest_comes_first),
        cmocka_unit_test(a_call_of_every_step_is_not_occasional_for_a_long_first_time),
        cmocka_unit_test(a_short_call_is_occasional_if_it_keeps_a_beat),
        cmocka_unit_test(work_that_the_devices_hide_costs_nothing_and_only_what_is_seen_is_healthy),
        cmocka_unit_test(unseen_devices_first_finish_a_full_queue_and_then_evaluate),
        cmocka_unit_test(slow_launches_are_no_full_queue_if_every_step_waits_for_its_result),
        cmocka_unit_test(a_trace_costs_what_it_adds_to_the_steps),
        cmocka_unit_test(a_stall_outlasts_thinning_and_none_comes_of_it),
        cmocka_unit_test(a_trace_that_contradicts_the_samples_wins_from_then_on),
        cmocka_unit_test(a_share_that_the_gil_may_hide_is_a_traces_or_none),
        cmocka_unit_test(time_that_the_agent_could_not_keep_is_unknown),
        cmocka_unit_test(the_headings_add_up_and_no_second_is_in_two_findings),
        cmocka_unit_test(a_recording_that_is_printed_and_then_goes_on_gives_the_same_account),
        cmocka_unit_test(a_printed_sample_keeps_what_it_knew_of_the_devices),
        cmocka_unit_test(attempts_are_joined_by_the_step_that_each_goes_back_to),
        cmocka_unit_test(the_timeline_too_has_a_killed_jobs_untold_moments_as_redone),
        cmocka_unit_test(a_long_run_keeps_its_shares_in_bounded_memory),
        cmocka_unit_test(a_long_call_of_every_step_stays_so_in_a_long_run),
        cmocka_unit_test(a_long_run_still_knows_what_only_some_steps_do),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
