/* The lifecycle, with a driver that does only what a test tells it to. */
#include "tests/unit/capture/rig.h"

struct job {
    struct rig rig;
    struct schedule *schedule;
    struct live_trace *live; /* while the driver has it */
    enum order order;
    int starts;
};

static void start(void *target, struct live_trace *live)
{
    struct job *job = target;

    assert_null(job->live);
    job->live = live;
    job->order = live_order(live);
    job->starts++;
    hosts_put(&live_record(live)->hosts, "a");
    hosts_put(&live_record(live)->hosts, "b");
    live_touch(live);
}

static void pass_order(void *target, struct live_trace *live)
{
    struct job *job = target;

    assert_true(live == job->live && live_order(live) > job->order);
    job->order = live_order(live);
}

static const struct driver driver = {"test", "a test", CARRIES_TRACING, .start = start,
                                     .pass_order = pass_order};

static void job_open(struct job *job, const char *folder)
{
    *job = (struct job){0};
    rig_open(&job->rig, folder);
    job->schedule = schedule_new(job->rig.engine, "job", &driver, job, false);
}

static void job_close(struct job *job)
{
    rig_settle(&job->rig);
    assert_true(engine_halt(job->rig.engine));
    schedule_free(job->schedule);
    rig_close(&job->rig);
}

static void report(struct job *job, const char *name, enum trace_state state)
{
    struct host *host = hosts_find(&live_record(job->live)->hosts, name);

    live_on_host(job->live, host, state, &(struct error){ERROR_TARGET_ERROR, "it broke"});
}

static void deliver(struct job *job, const char *name, size_t size)
{
    AUTO_FREE char *file = host_file_name(name);

    write_trace_file(live_record(job->live)->location, file, size);
    live_on_incoming(job->live, (int64_t)size);
    live_on_file(job->live, file, (int64_t)size);
    report(job, name, TRACE_SUCCEEDED);
}

static void release(struct job *job)
{
    live_on_released(TAKE(job->live));
}

static void control(struct job *job, const char *id, enum control what)
{
    struct error error;

    assert_done(control_trace(job->rig.engine, id, what, &error));
    rig_settle(&job->rig);
}

#define JOB(name)                     \
    AUTO(job_close) struct job(name); \
    job_open(&(name), *state)

TEST(the_target_is_free_before_the_files_are_read)
{
    JOB(job);
    const struct receipt first = rig_submit(&job.rig, job.schedule, "{}");

    report(&job, "a", TRACE_RUNNING);
    assert_states(&job.rig, first.id, "running: a running, b queued");
    deliver(&job, "a", WHOLE);
    deliver(&job, "b", WHOLE);
    assert_states(&job.rig, first.id, "collecting: a succeeded, b succeeded");
    assert_int_equal(schedule_state(job.schedule), TARGET_BUSY);
    release(&job);
    assert_int_equal(schedule_state(job.schedule), TARGET_READY);
    assert_int_equal(live_record(live_find(job.rig.engine, first.id))->state, TRACE_COLLECTING);
    assert_states(&job.rig, first.id, "succeeded: a succeeded, b succeeded");
}

TEST(a_bad_file_fails_only_its_host)
{
    JOB(job);
    const struct receipt one_bad = rig_submit(&job.rig, job.schedule, "{}");

    deliver(&job, "a", WHOLE - 3);
    deliver(&job, "b", WHOLE);
    release(&job);
    assert_states(&job.rig, one_bad.id, "succeeded: a corrupt_trace, b succeeded");

    const struct receipt both_bad = rig_submit(&job.rig, job.schedule, "{}");

    deliver(&job, "a", 0);
    deliver(&job, "b", WHOLE - 3);
    release(&job);
    assert_states(&job.rig, both_bad.id, "failed: a empty_trace, b corrupt_trace");
}

TEST(a_job_gets_its_duration_and_the_timeout_from_its_first_start)
{
    JOB(job);
    const struct receipt trace = rig_submit(&job.rig, job.schedule, "{'duration_ms': 5000}");

    rig_pass(&job.rig, 3000);
    report(&job, "a", TRACE_RUNNING);
    rig_pass(&job.rig, 5000 + COLLECT_TIMEOUT_MS - 1);
    assert_int_equal(job.order, ORDER_RUN);
    rig_pass(&job.rig, 1);
    assert_int_equal(job.order, ORDER_ABANDON);
    release(&job);
    assert_states(&job.rig, trace.id, "failed: a timeout, b timeout");
}

TEST(finishing_needs_a_host_that_has_delivered)
{
    JOB(job);
    const struct receipt trace = rig_submit(&job.rig, job.schedule, "{}");
    struct error error;

    assert_refused(control_trace(job.rig.engine, trace.id, CONTROL_FINISH, &error), ERROR_WRONG_STATE,
                   "no host");
    deliver(&job, "a", WHOLE);
    control(&job, trace.id, CONTROL_FINISH);
    assert_int_equal(job.order, ORDER_ABANDON);
    release(&job);
    assert_states(&job.rig, trace.id, "succeeded: a succeeded, b timeout");
}

TEST(a_cancelled_trace_holds_the_target_until_the_driver_lets_go)
{
    JOB(job);
    const struct receipt first = rig_submit(&job.rig, job.schedule, "{}");
    const struct receipt second = rig_submit(&job.rig, job.schedule, "{'queue': true}");

    deliver(&job, "a", WHOLE);
    control(&job, first.id, CONTROL_CANCEL);
    assert_states(&job.rig, first.id, "cancelled: a succeeded, b cancelled");
    assert_false(local_exists(live_record(job.live)->location));
    assert_int_equal(schedule_state(job.schedule), TARGET_DRAINING);
    assert_states(&job.rig, second.id, "queued:");
    release(&job);
    assert_states(&job.rig, second.id, "running: a queued, b queued");
}

TEST(a_later_start_waits_for_its_time)
{
    JOB(job);

    rig_submit(&job.rig, job.schedule, "{'delay_ms': 60000}");
    rig_pass(&job.rig, 59999);
    assert_int_equal(job.starts, 0);
    rig_pass(&job.rig, 1);
    assert_int_equal(job.starts, 1);
}

TEST(a_made_up_name_that_is_in_use_on_the_disk_gives_way_to_the_next)
{
    JOB(job);
    AUTO_FREE char *taken = location_of_session(*state, time_to_session(job.rig.now_ms).text);
    AUTO_FREE char *next = text_format("%s_2", taken);

    write_trace_file(taken, "theirs", WHOLE);

    AUTO_TRACE struct trace *trace = rig_trace(&job.rig, rig_submit(&job.rig, job.schedule, "{}").id);

    assert_string_equal(trace->location, next);
    assert_int_equal(job.starts, 1);
}

static void take_a_random_turn(struct job *job, const char *id, uint64_t *seed)
{
    const char *name = random_below(seed, 2) ? "a" : "b";
    const size_t choice = random_below(seed, 8);
    struct error ignored;

    if (choice == 0)
        control_trace(job->rig.engine, id, random_below(seed, 3), &ignored);
    else if (choice == 1)
        clock_inject(job->rig.now_ms += (int64_t)random_below(seed, COLLECT_TIMEOUT_MS));
    else if (choice == 2 && job->live)
        release(job);
    else if (choice <= 4 && job->live && !trace_state_ended(live_record(job->live)->state))
        deliver(job, name, random_below(seed, 4) ? WHOLE : random_below(seed, WHOLE));
    else if (job->live)
        report(job, name,
               (enum trace_state[]){TRACE_RUNNING, TRACE_COLLECTING, TRACE_FAILED}[random_below(seed, 3)]);
    if (random_below(seed, 2))
        engine_turn(job->rig.engine, 0);
    else
        rig_settle(&job->rig);
}

/* The engine checks its invariants at every transition, and this build aborts if one is broken. */
TEST(any_order_of_events_ends_the_trace_and_frees_the_target)
{
    JOB(job);
    size_t endings[TRACE_STATE_COUNT] = {0};
    uint64_t seed = 10;

    for (int round = 1; round <= 150; round++) {
        const struct receipt receipt = rig_submit(&job.rig, job.schedule, "{}");

        for (size_t turns = random_below(&seed, 14); turns > 0; turns--)
            take_a_random_turn(&job, receipt.id, &seed);
        if (job.live)
            release(&job);

        AUTO_TRACE struct trace *trace = rig_trace(&job.rig, receipt.id);

        assert_true(trace_state_ended(trace->state));
        assert_int_equal(job.starts, round);
        assert_false(schedule_has_traces(job.schedule));
        assert_int_equal(schedule_state(job.schedule), TARGET_READY);
        endings[trace->state]++;
    }
    assert_true(endings[TRACE_SUCCEEDED] && endings[TRACE_FAILED] && endings[TRACE_CANCELLED]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_target_is_free_before_the_files_are_read),
        SCRATCH_TEST(a_bad_file_fails_only_its_host),
        SCRATCH_TEST(a_job_gets_its_duration_and_the_timeout_from_its_first_start),
        SCRATCH_TEST(finishing_needs_a_host_that_has_delivered),
        SCRATCH_TEST(a_cancelled_trace_holds_the_target_until_the_driver_lets_go),
        SCRATCH_TEST(a_later_start_waits_for_its_time),
        SCRATCH_TEST(a_made_up_name_that_is_in_use_on_the_disk_gives_way_to_the_next),
        SCRATCH_TEST(any_order_of_events_ends_the_trace_and_frees_the_target),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
