/* Agents that come and go, and the traces that they take part in. */
#include "capture/targets/agents/agents.h"
#include "tests/unit/capture/rig.h"

#define RIG(name)                     \
    AUTO(rig_close) struct rig(name); \
    rig_open(&(name), *state)

static struct agent_identity process(const char *id, const char *host, int64_t index, int64_t count)
{
    return (struct agent_identity){id, "default", "run", host, "jax", index, count};
}

static int try_poll(struct rig *rig, struct agent_identity from, const char *trace,
                    struct poll_ticket *ticket, struct error *error)
{
    const struct agent_poll poll = {from, trace, trace ? "start" : NULL};
    const int result = agents_on_poll(&rig->tracing->targets, &poll, ticket, error);

    rig_settle(rig);
    return result;
}

static uint64_t poll_for(struct rig *rig, struct agent_identity from, const char *trace)
{
    struct poll_ticket ticket;
    struct error error;

    assert_done(try_poll(rig, from, trace, &ticket, &error));
    return ticket.serial;
}

static void die(struct rig *rig, struct agent_identity from, const char *trace)
{
    agents_on_hang_up(&rig->tracing->targets, from.target, from.agent, poll_for(rig, from, trace));
}

static void report(struct rig *rig, struct agent_identity from, const char *trace, enum trace_state state,
                   const struct job_trace *job)
{
    struct error error;

    assert_done(agents_on_report(&rig->tracing->targets,
                                 &(struct agent_report){from, trace, .state = state, .job = job}, &error));
    rig_settle(rig);
}

static void deliver(struct rig *rig, struct agent_identity from, const char *trace)
{
    struct upload upload = {trace, from.agent, WHOLE};
    struct error error;

    assert_done(agents_on_upload(&rig->tracing->targets, &upload, &error));
    write_trace_file(upload.folder, upload.name, WHOLE);
    assert_done(agents_on_uploaded(&rig->tracing->targets, &upload, &error));
    free(upload.folder);
    free(upload.name);
    report(rig, from, trace, TRACE_SUCCEEDED, NULL);
}

static struct schedule *schedule_of(struct rig *rig)
{
    return targets_find(&rig->tracing->targets, "default")->schedule;
}

static struct receipt order_trace(struct rig *rig)
{
    return rig_submit(rig, schedule_of(rig), "{}");
}

TEST(a_dead_host_is_named_as_missing_until_the_job_changes_its_size)
{
    RIG(rig);

    poll_for(&rig, process("0", "a", 0, 3), NULL);
    die(&rig, process("1", "b", 1, 3), NULL);
    die(&rig, process("2", "c", 2, 3), NULL);
    rig_pass(&rig, 11000);

    const struct receipt before = order_trace(&rig);

    deliver(&rig, process("0", "a", 0, 3), before.id);
    assert_states(&rig, before.id, "succeeded: a succeeded, b target_unreachable, c target_unreachable");
    die(&rig, process("0", "a", 0, 3), NULL);
    poll_for(&rig, process("new-1", "y", 1, 2), NULL);
    poll_for(&rig, process("new-0", "x", 0, 2), NULL);
    assert_states(&rig, order_trace(&rig).id, "running: x queued, y queued");
}

TEST(a_job_that_restarts_with_the_service_is_free_at_once)
{
    RIG(rig);

    poll_for(&rig, process("0", "a", 0, 2), NULL);
    poll_for(&rig, process("1", "b", 1, 2), NULL);

    const struct receipt old = order_trace(&rig);

    rig_restart(&rig);
    poll_for(&rig, process("new-0", "a", 0, 2), NULL);
    poll_for(&rig, process("new-1", "b", 1, 2), NULL);
    assert_states(&rig, old.id, "failed: a target_unreachable, b target_unreachable");
    assert_states(&rig, order_trace(&rig).id, "running: a queued, b queued");
}

TEST(so_is_a_job_of_one_process_on_another_machine_after_a_moment)
{
    RIG(rig);

    poll_for(&rig, process("0", "a", 0, 1), NULL);

    const struct receipt old = order_trace(&rig);

    rig_restart(&rig);
    poll_for(&rig, process("new", "x", 0, 1), NULL);
    rig_pass(&rig, 10000);
    assert_states(&rig, old.id, "failed: a target_unreachable");
    assert_states(&rig, order_trace(&rig).id, "running: x queued");
}

TEST(a_restart_of_the_service_alone_loses_nothing)
{
    RIG(rig);
    const struct agent_identity a = process("0", "a", 0, 2), b = process("1", "b", 1, 2);

    poll_for(&rig, a, NULL);
    poll_for(&rig, b, NULL);

    const struct receipt trace = order_trace(&rig);

    deliver(&rig, a, trace.id);
    rig_restart(&rig);
    poll_for(&rig, a, trace.id);
    rig_pass(&rig, 119000);
    deliver(&rig, b, trace.id);
    assert_states(&rig, trace.id, "succeeded: a succeeded, b succeeded");
}

TEST(a_silent_host_has_two_minutes_in_a_trace_and_half_of_one_outside)
{
    RIG(rig);
    const struct agent_identity a = process("0", "a", 0, 1);

    poll_for(&rig, a, NULL);
    rig_pass(&rig, 29999);
    assert_int_equal(schedule_state(schedule_of(&rig)), TARGET_READY);
    rig_pass(&rig, 1);
    assert_int_equal(schedule_state(schedule_of(&rig)), TARGET_DISCONNECTED);
    poll_for(&rig, a, NULL);

    const struct receipt trace = order_trace(&rig);

    report(&rig, a, trace.id, TRACE_RUNNING, NULL);
    rig_pass(&rig, 119999);
    assert_states(&rig, trace.id, "running: a running");
    rig_pass(&rig, 1);
    assert_states(&rig, trace.id, "failed: a target_unreachable");
    rig_pass(&rig, HOUR_MS);
    assert_null(rig.tracing->targets.first);
}

TEST(a_twin_of_a_live_host_is_refused)
{
    RIG(rig);
    struct poll_ticket ticket;
    struct error error;

    poll_for(&rig, process("0", "a", 0, 2), NULL);
    assert_refused(try_poll(&rig, process("twin", "a", 0, 2), NULL, &ticket, &error), ERROR_NAME_TAKEN,
                   "another job");
}

static struct agent_identity job_named(const char *target)
{
    return (struct agent_identity){"0", target, "run", "a", "jax", 0, 1};
}

static const char *chosen(struct rig *rig, bool can_wait)
{
    struct target *target;
    struct error error;

    return targets_choose(&rig->tracing->targets, NULL, can_wait, &target, &error) < 0 ? "none"
                                                                                       : target->name;
}

TEST(a_request_that_names_no_target_goes_to_the_only_live_one)
{
    RIG(rig);

    die(&rig, job_named("old"), NULL);
    poll_for(&rig, job_named("live"), NULL);
    assert_string_equal(chosen(&rig, false), "live");
    die(&rig, job_named("default"), NULL);
    assert_string_equal(chosen(&rig, false), "live");
    assert_string_equal(chosen(&rig, true), "default");
    poll_for(&rig, job_named("old"), NULL);
    assert_string_equal(chosen(&rig, false), "default");
    assert_int_equal(targets_forget(&rig.tracing->targets, "default", &(struct error){0}), 0);
    assert_string_equal(chosen(&rig, false), "none");
}

TEST(only_live_targets_use_up_the_room)
{
    RIG(rig);
    struct targets *targets = &rig.tracing->targets;
    struct poll_ticket ticket;
    struct error error;
    char name[TEXT_NAME_SIZE];

    for (int i = 0; i < 1024; i++) {
        TEXT_PRINT(name, "job-%d", i);
        assert_done(agents_on_poll(targets, &(struct agent_poll){job_named(name)}, &ticket, &error));
    }
    assert_refused(try_poll(&rig, job_named("new"), NULL, &ticket, &error), ERROR_QUEUE_FULL, "new");
    die(&rig, job_named("job-7"), NULL);
    rig_pass(&rig, 1);
    die(&rig, job_named("job-3"), NULL);
    poll_for(&rig, job_named("new"), NULL);
    assert_true(!targets_find(targets, "job-7") && targets_find(targets, "job-3"));
}

/* A host's own trace from start_ms to 100 ms later, reported only when it is over. */
static void trace_itself(struct rig *rig, struct agent_identity from, const char *id, const char *session,
                         int64_t start_ms)
{
    const struct job_trace job = {rig->config.log_dir, session,
                                  .started_ms = rig->now_ms - MINUTE_MS + start_ms,
                                  .stopped_ms = rig->now_ms - MINUTE_MS + start_ms + 100};
    AUTO_FREE char *folder = location_of_session(job.log_dir, session);
    AUTO_FREE char *file = host_file_name(from.host);

    write_trace_file(folder, file, WHOLE);
    report(rig, from, id, TRACE_SUCCEEDED, &job);
}

#define ID(last) "0000000000000000000000000" #last

TEST(hosts_that_trace_the_same_moment_are_one_trace_whenever_they_report)
{
    RIG(rig);
    const struct agent_identity a = process("0", "a", 0, 2), b = process("1", "b", 1, 2);

    trace_itself(&rig, a, ID(1), "first", 0);
    trace_itself(&rig, a, ID(2), "second", 500);
    trace_itself(&rig, a, ID(3), "alone", 9000);
    trace_itself(&rig, b, ID(4), "second-by-another-clock", 520);
    trace_itself(&rig, b, ID(5), "first", 20);
    trace_itself(&rig, b, ID(6), "later", 20000);
    rig_pass(&rig, 5000);
    assert_states(&rig, ID(1), "succeeded: a succeeded, b succeeded");
    assert_states(&rig, ID(2), "succeeded: a succeeded, b succeeded");
    assert_states(&rig, ID(3), "succeeded: a succeeded");
    assert_states(&rig, ID(6), "succeeded: b succeeded");

    AUTO_TRACE struct trace *second = rig_trace(&rig, ID(4));

    assert_string_equal(second->id, ID(2));
    assert_true(second->verified);
    assert_string_equal(file_list_find(&second->files, "b.xplane.pb")->folder, "second-by-another-clock");
}

TEST(a_trace_of_the_jobs_own_goes_on_across_a_restart)
{
    RIG(rig);
    const struct agent_identity a = process("0", "a", 0, 2), b = process("1", "b", 1, 2);
    const struct job_trace job = {*state, "s"};

    report(&rig, a, ID(1), TRACE_RUNNING, &job);
    report(&rig, b, ID(2), TRACE_RUNNING, &job);
    rig_restart(&rig);
    trace_itself(&rig, b, ID(2), "s", 0);
    assert_int_equal(schedule_state(schedule_of(&rig)), TARGET_BUSY);
    report(&rig, a, ID(1), TRACE_SUCCEEDED, &job);
    assert_states(&rig, ID(2), "succeeded: a no_files, b succeeded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_dead_host_is_named_as_missing_until_the_job_changes_its_size),
        SCRATCH_TEST(a_job_that_restarts_with_the_service_is_free_at_once),
        SCRATCH_TEST(so_is_a_job_of_one_process_on_another_machine_after_a_moment),
        SCRATCH_TEST(a_restart_of_the_service_alone_loses_nothing),
        SCRATCH_TEST(a_silent_host_has_two_minutes_in_a_trace_and_half_of_one_outside),
        SCRATCH_TEST(a_twin_of_a_live_host_is_refused),
        SCRATCH_TEST(a_request_that_names_no_target_goes_to_the_only_live_one),
        SCRATCH_TEST(only_live_targets_use_up_the_room),
        SCRATCH_TEST(hosts_that_trace_the_same_moment_are_one_trace_whenever_they_report),
        SCRATCH_TEST(a_trace_of_the_jobs_own_goes_on_across_a_restart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
